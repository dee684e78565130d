"""Stories of a broker that meets a later release, as it does in a rolling upgrade."""

import pytest
from msgspec.structs import replace

from ottla.metadata.records import METADATA_VERSION, encode
from ottla.metadata.requests import CatchUp, ControllerReply
from ottla.peers import directory
from ottla.peers.connection import PeerConnection
from ottla.peers.versions import PEER_VERSIONS, agree
from ottla.peers.wire import Hello, Message, Welcome, decode_frame, encode_frame
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.raft.storage import MetadataLogError
from ottla.server import member
from tests.harness.simulation.cluster import Cluster
from tests.harness.simulation.network import SIZE_BYTES
from tests.harness.simulation.story import story
from tests.harness.simulation.world import World

OLDEST, NEWEST = PEER_VERSIONS


class LaterHello(Hello, tag="Hello", frozen=True):
    colour: str = "blue"


class LaterCatchUp(CatchUp, tag="CatchUp", frozen=True):
    urgent: bool = True


class Novelty(Message, frozen=True):
    size: int = 3


async def call_as_later_release(world, cluster, versions):
    """A connection to the controller, and the Hello to begin it with."""
    controller = cluster.controller
    identity = cluster.others(controller)[0].member.peers.identity
    network = world.network.attach("later release", world.loop)
    connection = await PeerConnection.open(network, controller.config.internal_listener.advertised)
    return connection, LaterHello(identity, controller.node_id, versions)


@pytest.mark.parametrize(
    ("ours", "theirs", "agreed"),
    [((1, 1), (1, 3), 1), ((1, 3), (2, 5), 3), ((2, 5), (1, 3), 3), ((1, 2), (2, 2), 2)],
)
def test_the_newest_common_version_is_chosen(ours, theirs, agreed):
    assert agree(ours, theirs) == agreed


def test_an_error_code_of_a_later_release_is_still_an_error():
    (frame,) = encode_frame("too blue", call_id=1, error_code=30_000)
    error = decode_frame(memoryview(frame)[SIZE_BYTES:]).error()
    assert (error.code, error.message) == (ErrorCode.UNKNOWN_SERVER_ERROR, "too blue")


@story(seeds=[1])
async def test_a_later_release_is_served_and_what_it_adds_does_no_harm(world, cluster):
    connection, hello = await call_as_later_release(world, cluster, (OLDEST, NEWEST + 2))
    assert await connection.call(hello, Welcome) == Welcome(NEWEST)

    connection.send(Novelty())
    with pytest.raises(ApiError) as refusal:
        await connection.call(Novelty(), None)
    assert refusal.value.code == ErrorCode.UNSUPPORTED_VERSION
    assert (await connection.call(LaterCatchUp(), ControllerReply)).index > 0


@story(seeds=[1])
async def test_a_release_with_no_version_in_common_is_refused(world, cluster):
    connection, hello = await call_as_later_release(world, cluster, (NEWEST + 1, NEWEST + 2))
    for _ in range(2):
        with pytest.raises(ApiError, match="none in common") as refusal:
            await connection.call(hello, Welcome)
        assert refusal.value.code == ErrorCode.UNSUPPORTED_VERSION
    assert len(world.said(f"Refusing broker {hello.sender.node_id}", "none in common")) == 1

    with pytest.raises(ConnectionError):
        await connection.call(CatchUp(), ControllerReply)


@story(seeds=[1])
async def test_a_broker_that_is_refused_says_why_and_joins_once_it_can(world, cluster, monkeypatch):
    late = cluster.others(cluster.controller)[0]
    await late.shut_down()

    def hello(sender, recipient_id, versions, lineage):
        versions = (NEWEST + 1, NEWEST + 1) if sender.node_id == late.node_id else versions
        return Hello(sender, recipient_id, versions, lineage)

    with monkeypatch.context() as patch:
        patch.setattr(directory, "Hello", hello)
        late.start()
        await world.until(lambda: world.said(late.name, "Cannot reach", "none in common"))
        await world.sleep(3000)
        assert not late.ready
    await cluster.converge()
    assert late.member.peers.link(cluster.controller.node_id).version == NEWEST


@story(seeds=[1])
async def test_the_metadata_version_rises_only_with_the_last_broker(world, cluster, monkeypatch):
    todays = member._profile
    monkeypatch.setattr(
        member, "_profile", lambda *of: replace(todays(*of), metadata_version=METADATA_VERSION + 1)
    )
    for machine in cluster.machines:
        await machine.shut_down()
        assert cluster.image.metadata_version == METADATA_VERSION
        machine.start()
        await cluster.converge()
    assert cluster.image.metadata_version == METADATA_VERSION + 1
    assert world.said("every broker reads", f"version {METADATA_VERSION + 1}")


def test_a_broker_stops_and_says_why_at_metadata_that_it_cannot_read():
    async def play(world):
        (machine,) = (await Cluster(world, brokers=1).start()).machines
        machine.awaited_errors = (MetadataLogError,)
        machine.member.quorum.propose(encode([Novelty()]))
        return await world.until(lambda: machine.refusal)

    world = World(1)
    assert "a later release has written" in str(world.run(play(world)))
