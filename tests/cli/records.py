"""Putting a partition into the state that a command is to find."""

from ottla.protocol.errors import ErrorCode
from tests.harness.delete_records import delete


def delete_before(partition, offset):
    assert delete(partition, offset)[0] == ErrorCode.NONE
