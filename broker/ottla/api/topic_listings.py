"""The topics in Metadata replies, encoded once for each change however many clients ask."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from ottla.api.pacing import Pace, batches
from ottla.api.route import Call
from ottla.metadata.image import Topic
from ottla.metadata.records import (
    NO_LEADER,
    BrokerChanged,
    BrokerRemoved,
    MetadataRecord,
    PartitionChanged,
    PartitionsAdded,
    PartitionState,
    TopicDeleted,
)
from ottla.metadata.topic_rules import INTERNAL_TOPICS
from ottla.metadata.view import MetadataView
from ottla.protocol.codec import Encoded, encode_elements_stepwise
from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.metadata import (
    MetadataResponse,
    MetadataResponsePartition,
    MetadataResponseTopic,
)
from ottla.security.acls import Kind

FEWEST_PARTITIONS_KEPT = 8  # Keeping a smaller topic costs more memory than it saves time.
MAX_FORMS_PER_TOPIC = 6
MAX_LISTINGS = 10_000
MAX_LISTING_BYTES = 16 << 20
TOPICS_PER_PIECE = 200  # Encoded together, so that few structs are in memory at a time.
OPERATIONS_WEIGHT = 8  # A verdict for each operation on a topic.


class Form(NamedTuple):
    """All that a partition's encoding depends on, beside its state."""

    version: int
    reachable: frozenset[int]  # The live brokers that have the client's listener.


class Listings:
    """The lists of all topics for one state of the cluster. Equal lists share their memory."""

    def __init__(self) -> None:
        self.by_question: dict[Hashable, Encoded] = {}
        self._by_content: dict[bytes, Encoded] = {}
        self._bytes = 0

    def keep(self, question: Hashable, listing: Encoded) -> Encoded:
        if self._bytes > MAX_LISTING_BYTES or len(self.by_question) >= MAX_LISTINGS:
            self.by_question, self._by_content, self._bytes = {}, {}, 0
        if (kept := self._by_content.setdefault(listing.data, listing)) is listing:
            self._bytes += len(listing.data)
        self.by_question[question] = kept
        return kept


class TopicListings:
    """A change replaces a table rather than emptying it. What was being encoded meanwhile then
    goes into the old table, where no later request finds it.
    """

    def __init__(self, view: MetadataView) -> None:
        self._view = view
        self._partitions: dict[UUID, dict[Form, Encoded]] = {}
        self._listings = Listings()
        view.subscribers.append(self._on_metadata)

    async def all(self, call: Call, form: Form, with_operations: bool) -> Encoded:
        """Every topic that the client may describe."""

        def question() -> Hashable:
            return form, call.access.audience, with_operations

        if question() not in self._listings.by_question:
            # While this request waits, an earlier one may encode the same list.
            await call.pace.expect(len(self._view.image.topics) + self._view.image.partition_count)
        listings, asked = self._listings, question()
        if (listing := listings.by_question.get(asked)) is not None:
            return listing
        length, pieces = 0, []
        failing: dict[int, MetadataResponseTopic] = {}
        for some in batches(list(self._view.image.topics.values()), TOPICS_PER_PIECE):
            described = [
                await self.one(call, form, topic, with_operations)
                async for topic in call.pace.over(some)
                if call.access.may_describe_topic(topic.name)
            ]
            length += len(described)
            pieces.append(await _encode(call.pace, form, described))
            failing |= {p.error_code: t for t in described for p in t.partitions if p.error_code}
        return listings.keep(asked, Encoded(length, b"".join(pieces), failing.values()))

    async def one(
        self, call: Call, form: Form, topic: Topic, with_operations: bool
    ) -> MetadataResponseTopic:
        described = MetadataResponseTopic(
            name=topic.name, topic_id=topic.id, is_internal=topic.name in INTERNAL_TOPICS
        )
        if len(topic.partitions) < FEWEST_PARTITIONS_KEPT:
            described.partitions = await _describe_partitions(call.pace, form, topic)
        else:
            described.partitions = await self._encoded_partitions(call.pace, form, topic)
        if with_operations:
            await call.pace.spend(OPERATIONS_WEIGHT)
            described.topic_authorized_operations = call.access.operations(Kind.TOPIC, topic.name)
        return described

    async def _encoded_partitions(self, pace: Pace, form: Form, topic: Topic) -> Encoded:
        if form not in self._partitions.get(topic.id, ()):
            await pace.expect(len(topic.partitions))
        # After a pause the topic may be gone, or a snapshot may have replaced it.
        is_current = self._view.image.topics_by_id.get(topic.id) is topic
        forms = self._partitions.setdefault(topic.id, {}) if is_current else {}
        if (encoded := forms.get(form)) is None:
            partitions = await _describe_partitions(pace, form, topic)
            failing = {each.error_code: each for each in partitions if each.error_code}
            data = await _encode(pace, form, partitions)
            if len(forms) >= MAX_FORMS_PER_TOPIC:
                del forms[next(iter(forms))]
            forms[form] = encoded = Encoded(len(partitions), data, failing.values())
        return encoded

    def _on_metadata(self, records: Sequence[MetadataRecord] | None) -> None:
        if records is None or records:
            self._listings = Listings()
        if records is None:
            self._partitions = {}
        for record in records or ():
            if isinstance(record, PartitionChanged | PartitionsAdded | TopicDeleted):
                self._partitions.pop(record.topic_id, None)
            elif isinstance(record, BrokerChanged | BrokerRemoved):
                self._partitions = {}  # Nobody will ask for the old forms again.


async def _describe_partitions(
    pace: Pace, form: Form, topic: Topic
) -> list[MetadataResponsePartition]:
    states = tuple(topic.partitions)
    return [_describe(index, states[index], form) async for index in pace.over(range(len(states)))]


def _describe(index: int, state: PartitionState, form: Form) -> MetadataResponsePartition:
    version, reachable = form
    partition = MetadataResponsePartition(
        partition_index=index,
        leader_id=state.leader,
        leader_epoch=state.leader_epoch,
        replica_nodes=list(state.replicas),
        isr_nodes=list(state.isr),
        offline_replicas=[node for node in state.replicas if node not in reachable],
    )
    if state.leader not in reachable:
        unlisted = state.leader != NO_LEADER and version >= 6
        code = ErrorCode.LISTENER_NOT_FOUND if unlisted else ErrorCode.LEADER_NOT_AVAILABLE
        partition.leader_id, partition.error_code = NO_LEADER, code
    if version == 0 and partition.offline_replicas:
        # The oldest clients look up every replica among the brokers that are listed.
        partition.replica_nodes = [node for node in state.replicas if node in reachable]
        partition.isr_nodes = [node for node in state.isr if node in reachable]
        partition.error_code = partition.error_code or ErrorCode.REPLICA_NOT_AVAILABLE
    return partition


async def _encode(pace: Pace, form: Form, elements: list[Any]) -> bytes:
    return await pace.run(encode_elements_stepwise(MetadataResponse, form.version, elements))
