"""When replies leave the shard, through the real handlers."""

import asyncio
import functools
from uuid import UUID

import pytest

from ottla.api.each_group import MAX_UNENCODED_GROUPS
from ottla.groups.offsets import OFFSETS_PER_STEP
from ottla.groups.shard import STALL_MS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages import offset_commit, offset_fetch
from ottla.protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.describe_groups import DescribeGroupsRequest
from ottla.protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from ottla.protocol.messages.list_groups import ListGroupsRequest
from tests.unit.groups.broker import Broker
from tests.unit.groups.world import CONFIG, GROUP, SESSION_MS, join_request, sync_request

COMMIT = offset_commit.OffsetCommitRequest(
    group_id=GROUP,
    topics=[
        offset_commit.OffsetCommitRequestTopic(
            name="orders",
            partitions=[offset_commit.OffsetCommitRequestPartition(committed_offset=5)],
        )
    ],
)
FETCH = offset_fetch.OffsetFetchRequest(
    group_id=GROUP,
    topics=[offset_fetch.OffsetFetchRequestTopic(name="orders", partition_indexes=[0])],
)


def on_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


@pytest.fixture
def broker():
    return Broker()


def only_partition(response):
    return response.topics[0].partitions[0]


@on_a_loop
async def test_offset_is_neither_acknowledged_nor_shown_before_it_is_committed(broker):
    committing, fetching = await broker.send(COMMIT), await broker.send(FETCH)
    assert (committing.done(), fetching.done()) == (False, False)

    broker.journal.commit()

    assert only_partition(await committing).error_code == ErrorCode.NONE
    assert only_partition(await fetching).committed_offset == 5


@on_a_loop
async def test_commit_that_stays_unknown_fails_whatever_saw_it(broker):
    requests = [COMMIT, FETCH, DescribeGroupsRequest(groups=[GROUP]), ListGroupsRequest()]
    tasks = [await broker.send(request) for request in requests]

    unavailable = ErrorCode.COORDINATOR_NOT_AVAILABLE
    broker.journal.commit(unavailable)

    committed, fetched, described, listed = [await task for task in tasks]
    assert only_partition(committed).error_code == unavailable
    assert (fetched.error_code, fetched.topics) == (ErrorCode.NOT_COORDINATOR, [])
    assert described.groups[0].error_code == unavailable
    assert (listed.error_code, listed.groups) == (unavailable, [])


@on_a_loop
async def test_listing_leaves_out_a_shard_that_has_moved_meanwhile(broker):
    await broker.send(COMMIT)
    listing = await broker.send(ListGroupsRequest())

    broker.journal.commit(ErrorCode.NOT_COORDINATOR)

    listed = await listing
    assert (listed.error_code, listed.groups) == (ErrorCode.NONE, [])


@on_a_loop
async def test_assignment_waits_for_its_commit_but_a_heartbeat_does_not(broker):
    member_id = (await broker.ask(join_request("alice"))).member_id
    request = sync_request(member_id, 1, {member_id: b"work"})

    first, again = await broker.send(request), await broker.send(request)
    assert await broker.heartbeat(member_id) == ErrorCode.NONE
    assert (first.done(), again.done()) == (False, False)
    broker.journal.commit()

    assert (await first).assignment == (await again).assignment == b"work"


@on_a_loop
async def test_static_members_new_id_and_last_members_leave_wait_for_their_commits(broker):
    await broker.form(instance_id="a")

    joining = await broker.send(join_request("alice", instance_id="a"), version=9)
    assert not joining.done()
    broker.journal.commit()
    leaver = MemberIdentity(member_id=(await joining).member_id)
    leaving = await broker.send(LeaveGroupRequest(group_id=GROUP, members=[leaver]))
    assert not leaving.done()
    broker.journal.commit()

    assert (await leaving).members[0].error_code == ErrorCode.NONE


@on_a_loop
async def test_stop_sends_waiting_members_elsewhere_and_leaves_no_timer(broker):
    await broker.form()
    joining = await broker.send(join_request("bob"))

    broker.shard.stop()
    broker.clock.jump(0)

    assert (await joining).error_code == ErrorCode.NOT_COORDINATOR
    assert broker.clock.timers == []


@on_a_loop
async def test_rebalance_completes_around_a_closed_connection(broker):
    member_id = await broker.form()
    (await broker.send(join_request("bob"))).cancel()

    response = await broker.ask(join_request("alice", member_id))

    assert len(response.members) == 2


@on_a_loop
async def test_timer_ends_a_session_and_then_an_idle_group_waits_only_for_retention(broker):
    await broker.send(COMMIT)
    broker.journal.commit()
    member_id = await broker.form()

    broker.clock.jump(SESSION_MS)

    assert await broker.heartbeat(member_id) == ErrorCode.UNKNOWN_MEMBER_ID
    due_ms = [timer.due_ms for timer in broker.clock.timers]
    assert due_ms == [CONFIG.offsets_retention_check_interval_ms]


@pytest.mark.parametrize("heartbeat_was_waiting", [True, False])
@on_a_loop
async def test_broker_that_stood_still_reads_heartbeats_first(broker, heartbeat_was_waiting):
    member_id = await broker.form()

    broker.clock.jump(5 * SESSION_MS)
    if heartbeat_was_waiting:
        await broker.heartbeat(member_id)
    broker.clock.jump(STALL_MS)

    assert (await broker.heartbeat(member_id) == ErrorCode.NONE) == heartbeat_was_waiting


@on_a_loop
async def test_while_loading_only_heartbeats_succeed(broker):
    broker.loading = True

    loading = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    assert await broker.heartbeat("anyone") == ErrorCode.NONE
    assert (await broker.ask(join_request("alice"))).error_code == loading
    synced = await broker.ask(sync_request("anyone", 1, {}))
    assert synced.error_code == ErrorCode.REBALANCE_IN_PROGRESS
    assert (await broker.ask(FETCH)).error_code == loading
    assert (await broker.ask(ListGroupsRequest())).error_code == loading
    assert only_partition(await broker.ask(COMMIT)).error_code == loading


@on_a_loop
async def test_topic_replaced_while_no_shard_was_loaded_has_no_offsets(broker):
    await broker.send(COMMIT)
    broker.journal.commit()
    broker.shard.stop()

    broker.create_topic(UUID(int=2))
    broker.load(broker.journal.records)

    assert only_partition(await broker.ask(FETCH)).committed_offset == -1


@on_a_loop
async def test_consumer_heartbeat_and_its_refusal_wait_for_the_commit(broker):
    beat = functools.partial(ConsumerGroupHeartbeatRequest, group_id=GROUP, member_id="alice")
    join = beat(rebalance_timeout_ms=1, subscribed_topic_names=["orders"], topic_partitions=[])
    replies = [await broker.send(each, 1) for each in (join, beat(member_epoch=9))]
    assert [reply.done() for reply in replies] == [False, False]

    broker.journal.commit(ErrorCode.NOT_COORDINATOR)

    assert [(await reply).error_code for reply in replies] == [ErrorCode.NOT_COORDINATOR] * 2
    broker.shard.stop()
    broker.clock.jump(0)
    assert (broker.view.subscribers, broker.clock.timers) == ([], [])


@on_a_loop
async def test_deletion_waits_for_the_commit(broker):
    await broker.send(COMMIT)
    broker.journal.commit()

    deleting = await broker.send(DeleteGroupsRequest(groups_names=[GROUP]))
    assert not deleting.done()

    broker.journal.commit()
    assert (await deleting).results[0].error_code == ErrorCode.NONE


@pytest.mark.parametrize("error", [None, ErrorCode.COORDINATOR_NOT_AVAILABLE])
@on_a_loop
async def test_reply_that_is_encoded_as_it_grows_waits_for_the_commit_too(broker, error):
    await broker.send(COMMIT)
    ids = [GROUP, *map(str, range(2 * MAX_UNENCODED_GROUPS + 50))]
    describing = await broker.send(DescribeGroupsRequest(groups=ids))
    assert not (await asyncio.wait([describing], timeout=0.05))[0]

    broker.journal.commit(error)

    described = (await describing).groups
    assert [each.group_id for each in described] == ids
    assert {each.error_code for each in described} == {error or ErrorCode.NONE}
    assert described[0].group_state == ("" if error else "Empty")


@on_a_loop
async def test_large_commit_reports_which_of_its_parts_are_stored(broker):
    count = 2 * OFFSETS_PER_STEP + 1
    broker.view.image.topics["orders"].partitions *= count
    partitions = [
        offset_commit.OffsetCommitRequestPartition(partition_index=i) for i in range(count)
    ]
    topic = offset_commit.OffsetCommitRequestTopic(name="orders", partitions=partitions)
    committing = await broker.send(
        offset_commit.OffsetCommitRequest(group_id=GROUP, topics=[topic])
    )

    for error in (None, ErrorCode.NOT_COORDINATOR):
        while broker.journal.uncommitted is None:
            await asyncio.sleep(0.001)
        broker.journal.commit(error)

    codes = [each.error_code for each in (await committing).topics[0].partitions]
    assert codes[:OFFSETS_PER_STEP] == [ErrorCode.NONE] * OFFSETS_PER_STEP
    assert set(codes[OFFSETS_PER_STEP:]) == {ErrorCode.NOT_COORDINATOR}
    assert len(broker.journal.records) == 2 * OFFSETS_PER_STEP
