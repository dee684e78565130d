"""No value in any field of any request stops a broker, even if its sender may do anything."""

import contextlib
import struct
import uuid

import pytest
from msgspec import Struct
from msgspec.structs import asdict, replace

from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import encode_request
from ottla.protocol.messages.metadata import MetadataRequest
from tests.conformance.access.cases import CASES
from tests.conformance.access.scene import Scene
from tests.conformance.access.trial import versions_of
from tests.harness.access import LOGIN, SECURED
from tests.harness.batches import Codec, Record, batch, read_values
from tests.harness.configs import BROKER, DELETE, GROUP, SET, TOPIC, alter, settings
from tests.harness.groups import Consumer
from tests.harness.wire import WireClient

pytestmark = [pytest.mark.safer, pytest.mark.system]

# A reply that quotes the longest text has no room for it, and one that cuts it may split a letter.
TEXTS = ["", "x" * 32767, "é" * 16383, "../\0\n%s{}", None]
NUMBERS = [0, -1, -2, 127, -(2**31), 2**31 - 1, 2**63 - 1]
EXTREMES = ["", "true", "*", -1, 0, 1, 4, 100, 2**20, 2**31 - 1, 2**63 - 1]
ODD = {
    str: TEXTS,
    type(None): ["", "x" * 32767, []],
    bool: [True, False],
    float: [0.0, -1.0, 1e308, float("nan")],
    bytes: [b"", bytes(100_000)],
    uuid.UUID: [uuid.UUID(int=0), uuid.UUID(int=1)],
}


def variants(value):
    """Copies in which one thing, at any depth, is odd."""
    if isinstance(value, Struct):
        for name, field in asdict(value).items():
            yield from (replace(value, **{name: each}) for each in variants(field))
    elif isinstance(value, list):
        yield from (None, [], value * 2)
        for first in value[:1]:
            yield from ([each] for each in variants(first))
    else:
        yield from ODD.get(type(value), NUMBERS if isinstance(value, int) else ())


def frames(request, versions):
    found = {}
    for version in versions:
        for variant in variants(request):
            # Not every field can hold every value.
            with contextlib.suppress(TypeError, ValueError, AttributeError, struct.error):
                found[encode_request(variant, version, 1, "odd")] = None
    return found


@pytest.fixture(scope="module")
def bootstrap(shared_cluster):
    with shared_cluster(1, SECURED, listeners=LOGIN) as cluster:
        yield cluster.bootstrap


@pytest.mark.parametrize("case", CASES, ids=str)
def test_broker_carries_on(bootstrap, client, case):
    scene = Scene(client)
    request = case.build(scene)
    versions = versions_of(case, request)
    sent = frames(request, {versions[0], versions[-1]})
    with WireClient(bootstrap) as sender:
        for frame in sent:
            connection = sender.at(sender.bootstrap[0])
            connection.send_bytes(frame)
            # Some rightly wait, get no reply, or end their connection.
            if connection.has_reply(within_s=0.1) and not connection.is_closed_by_broker():
                connection.receive_frame()
            else:
                sender.close()

    assert len(client.request(MetadataRequest(topics=None)).brokers) == 1
    assert len(sent) > 0 or not asdict(request)


@pytest.mark.parametrize("resource_type", [TOPIC, BROKER, GROUP])
@pytest.mark.full
def test_broker_carries_on_with_any_setting_that_it_accepts(client, resource_type):
    scene = Scene(client)
    name = {TOPIC: scene.topic.name, BROKER: 0, GROUP: scene.group.id}[resource_type]
    (member,) = scene.group.settle(Consumer(scene.group, scene.topic), partitions=1)
    accepted = 0
    keys = [
        key for key, each in settings(client, resource_type, name).items() if not each.read_only
    ]
    for key in keys:
        for value in EXTREMES:
            if alter(client, resource_type, name, (key, SET, value)) == ErrorCode.NONE:
                accepted += 1
                assert key in settings(client, resource_type, name, include_synonyms=True)
                for codec in (Codec.NONE, Codec.GZIP):
                    scene.partition.produce(batch(Record(b"v", b"k"), codec=codec))
                member.beat()
        assert alter(client, resource_type, name, (key, DELETE, None)) == ErrorCode.NONE

    assert accepted >= len(keys) > 0
    offset = scene.partition.append(b"last")
    assert read_values(scene.partition.fetch(offset).records) == [b"last"]
