import pytest

from tests.harness.fixtures import client, group_id, new_topic, partition
from tests.harness.groups import Group

__all__ = ["client", "group_id", "new_topic", "partition"]


@pytest.fixture
def group(client, group_id):
    return Group(client, group_id)
