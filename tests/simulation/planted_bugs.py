"""Classic mistakes, patched into the broker to show that the simulation would catch them.

Each takes pytest's `monkeypatch.setattr`.
"""

from dataclasses import replace as replace_field
from functools import partial
from types import SimpleNamespace
from uuid import UUID

from msgspec.structs import replace

from ottla.compaction.sweep import Sweep
from ottla.controller import brokers, partitions, spread, standing, topics
from ottla.host import scheduler
from ottla.log import store
from ottla.log.log import Log
from ottla.log.producers import Producers
from ottla.log.recovery import Recovery
from ottla.raft.log import RaftLog
from ottla.raft.messages import Election
from ottla.raft.storage import RaftStorage
from ottla.replication.leader import Leader
from ottla.replication.replicas import Replicas
from ottla.transactions.gate import Gate


def reply_before_the_sync(patch):
    append = Log._append

    def append_and_call_it_durable(log, *arguments):
        append(log, *arguments)
        log._acknowledge_unsynced()

    patch(Log, "_append", append_and_call_it_durable)


def truncate_to_the_high_watermark(patch):
    take_role, done = Replicas._take_role, set()

    def truncate_first(replicas, partition):
        log, turn = partition.log, (partition, partition.state.leader_epoch)
        if partition.state.leader == replicas._config.node_id or turn in done or partition.cutting:
            take_role(replicas, partition)
        else:
            done.add(turn)
            replicas._cut(partition, partial(log.truncate, log.high_watermark))

    patch(Replicas, "_take_role", truncate_first)


def forget_a_vote(patch):
    save = RaftStorage.save
    patch(RaftStorage, "save", lambda self, vote, change: save(self, Election(vote.epoch), change))


def accept_metadata_before_the_sync(patch):
    patch(RaftLog, "durable_index", property(lambda log: log.last_index, lambda *_: None), False)


def shrink_the_isr_locally(patch):
    propose = Leader._propose

    def act_without_asking(leader, isr, joining, *successor):
        if joining or successor:
            propose(leader, isr, joining, *successor)
        else:
            leader.state = replace(leader.state, isr=isr)
            leader.advance()

    patch(Leader, "_propose", act_without_asking)


def commit_below_the_minimum_isr(patch):
    patch(Leader, "below_min_isr", False)


def drop_producer_state_at_a_new_leader(patch):
    begin = Leader.__init__

    def begin_with_no_producers(leader, key, state, log, surroundings):
        log.contents.producers = Producers(has_forgotten=True)
        begin(leader, key, state, log, surroundings)

    patch(Leader, "__init__", begin_with_no_producers)


def let_an_emptied_disk_vote(patch):
    identity = store.Identity

    def identity_by_node_id(*fields):
        new = identity(*fields)
        return replace_field(new, disk_id=UUID(int=new.node_id + 1))

    patch(store, "Identity", identity_by_node_id)


def let_an_emptied_disk_lead(patch):
    lenient = vars(partitions) | {"after_lost_log": partitions.after_departure}
    patch(brokers, "partitions", SimpleNamespace(**lenient))


def trust_the_page_cache_after_a_failed_sync(patch):
    async def write_nothing(*_):
        pass

    patch(Recovery, "_write_again", write_nothing)


def let_a_write_in_without_asking_the_coordinator(patch):
    async def refuse_nothing(*_):
        return []

    patch(Gate, "refused", refuse_nothing)


def forget_aborted_transactions_in_a_checkpoint(patch):
    restore = Recovery._restore

    async def restore_without_them(recovery, checkpoint):
        checkpoint.transactions.aborted = bytearray()
        return await restore(recovery, checkpoint)

    patch(Recovery, "_restore", restore_without_them)


def let_aborted_records_supersede_others(patch):
    patch(Sweep, "_counts", lambda _, header: not header.is_control and header.record_count > 0)


def remove_a_tombstone_before_every_replica_has_passed_it(patch):
    patch(Log, "all_cleaned_offset", property(lambda log: log.end_offset, lambda *_: None), False)


def drop_the_old_replica_before_the_new_one_is_in_sync(patch):
    after_move = partitions.after_move

    def end_early(state, min_isr):
        isr = tuple(node for node in state.isr if node in state.target)
        if not state.removing or state.leader not in isr:
            return after_move(state, min_isr)
        ended = replace(state, replicas=state.target, move=None, min_isr=min(min_isr, len(isr)))
        return partitions.with_leader(partitions.with_isr(ended, isr), state.leader)

    patch(topics, "after_move", end_early)


def delete_a_replica_as_soon_as_its_move_begins(patch):
    update = Replicas._update

    def update_by_the_target(replicas, partition, state, skipped=False):
        if replicas._config.node_id in state.removing:
            state = replace(state, replicas=state.target)
        update(replicas, partition, state, skipped)

    patch(Replicas, "_update", update_by_the_target)


def move_what_a_person_placed(patch):
    levelling = spread.Levelling.__init__

    def take_every_partition(self, image, *arguments):
        levelling(self, image, *arguments)
        self._movable |= {key: s.replicas for key, s in image.partitions() if s.move is None}

    patch(spread.Levelling, "__init__", take_every_partition)


def let_a_broker_stop_whatever_the_isr(patch):
    patch(standing, "_count", lambda *_: None)
    patch(standing, "_quorum_objects", lambda *_: False)


def hand_over_without_waiting_for_the_successor(patch):
    patch(Leader, "has_committed_writes", True)


def serve_every_ready_client_at_once(patch):
    patch(scheduler, "SLICE_MS", float("inf"))
