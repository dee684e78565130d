"""CreateTopics, CreatePartitions and DeleteTopics, which any broker passes to the controller."""

from operator import attrgetter
from uuid import UUID

from ottla.api.configs import DESCRIPTION_WEIGHT
from ottla.api.forwarding import CHECK_WEIGHT, Forwarder, charge_mutations, refuse
from ottla.api.lookup import Lookup, TopicRef
from ottla.api.pacing import batches
from ottla.api.route import Call, Route
from ottla.host import Host
from ottla.metadata.changes import AddPartitions
from ottla.metadata.requests import CreateTopics, DeleteTopics, NewTopic, TopicOutcome
from ottla.metadata.settings import LiveSettings
from ottla.metadata.topic_rules import MAX_PARTITIONS_AT_ONCE, check_partitions_at_once
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopic,
    CreatePartitionsTopicResult,
)
from ottla.protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)
from ottla.protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
    DeleteTopicState,
)
from ottla.security.acls import Kind, Op

BROKER_DEFAULT = -1
# The controller decides on what it is sent without a pause, and every broker applies it so.
TOPICS_AT_ONCE = 250
NAME_IT_ONCE = "Give each topic once, by either its name or its id."


class Topics:
    def __init__(
        self, settings: LiveSettings, host: Host, lookup: Lookup, forwarder: Forwarder
    ) -> None:
        self._settings = settings
        self._host = host
        self._lookup = lookup
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(CreateTopicsRequest, range(2, 8), self._create),
            Route(CreatePartitionsRequest, range(4), self._add_partitions),
            Route(DeleteTopicsRequest, range(1, 7), self._delete),
        ]

    async def _create(self, call: Call, request: CreateTopicsRequest) -> CreateTopicsResponse:
        mentions = await call.pace.mentions(request.topics, attrgetter("name"))
        results: dict[str, CreatableTopicResult] = {}
        topics: list[NewTopic] = []
        partitions = 0
        async for creatable in call.pace.over(request.topics, CHECK_WEIGHT):
            results[creatable.name] = CreatableTopicResult(name=creatable.name)
            try:
                if mentions[creatable.name] > 1:
                    raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
                if not call.access.may(Op.CREATE):
                    call.access.require(Op.CREATE, Kind.TOPIC, creatable.name)
                topic = _new_topic(creatable)
                count = topic.partitions or self._settings.current.num_partitions
                count = max(len(topic.assignment or ()) or count, 0)
                if not request.validate_only and self._lookup.topic(topic.name) is None:
                    charge_mutations(call, min(count, MAX_PARTITIONS_AT_ONCE), call.version >= 6)
                topics.append(topic)
                partitions += count
            except ApiError as error:
                self._fill(results[creatable.name], TopicOutcome(error.code, error.message), {})
        outcomes: list[TopicOutcome] = []
        try:
            check_partitions_at_once(partitions)
            for some in batches(topics, TOPICS_AT_ONCE):
                forwarded = CreateTopics(self._host.new_uuid(), some, request.validate_only)
                outcomes += (await self._forwarder.ask(forwarded, request.timeout_ms)).topics
                await call.pace.spend(len(some) * CHECK_WEIGHT)
        except ApiError as error:
            outcomes += [TopicOutcome(error.code, error.message)] * (len(topics) - len(outcomes))
        for topic, outcome in zip(topics, outcomes, strict=True):
            await call.pace.spend(1 if outcome.error_code else DESCRIPTION_WEIGHT)
            if outcome.error_code or call.access.may(Op.DESCRIBE_CONFIGS, Kind.TOPIC, topic.name):
                self._fill(results[topic.name], outcome, topic.config)
            else:
                results[topic.name] = CreatableTopicResult(
                    name=topic.name,
                    topic_id=outcome.topic_id,
                    error_message=None,
                    topic_config_error_code=ErrorCode.TOPIC_AUTHORIZATION_FAILED,
                )
        return CreateTopicsResponse(topics=list(results.values()))

    def _fill(
        self, result: CreatableTopicResult, outcome: TopicOutcome, overrides: dict[str, str]
    ) -> None:
        result.error_code, result.error_message = outcome.error_code, outcome.error_message
        result.topic_id = outcome.topic_id
        result.num_partitions = outcome.partitions
        result.replication_factor = outcome.replication_factor
        result.configs = [
            CreatableTopicConfigs(
                name=entry.name,
                value=entry.value,
                read_only=entry.read_only,
                config_source=entry.source,
                is_sensitive=entry.sensitive,
            )
            for entry in (
                () if outcome.error_code else self._settings.current.describe_topic(overrides)
            )
        ]

    async def _add_partitions(
        self, call: Call, request: CreatePartitionsRequest
    ) -> CreatePartitionsResponse:
        mentions = await call.pace.mentions(request.topics, attrgetter("name"))
        added = 0

        def translate(topic: CreatePartitionsTopic) -> AddPartitions:
            nonlocal added
            if mentions[topic.name] > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            call.access.require(Op.ALTER, Kind.TOPIC, topic.name)
            if known := self._lookup.topic(topic.name):
                count = max(topic.count - len(known.partitions), 0)
                if not request.validate_only:
                    charge_mutations(call, min(count, MAX_PARTITIONS_AT_ONCE), call.version >= 3)
                added += count
            if topic.assignments is None:
                return AddPartitions(topic.name, topic.count)
            return AddPartitions(topic.name, topic.count, [a.broker_ids for a in topic.assignments])

        topics = {topic.name: topic async for topic in call.pace.over(request.topics)}
        results = [CreatePartitionsTopicResult(name=name) async for name in call.pace.over(topics)]
        await self._forwarder.make(
            call,
            results,
            list(topics.values()),
            translate,
            request.timeout_ms,
            request.validate_only,
            check_all=lambda: check_partitions_at_once(added),
        )
        return CreatePartitionsResponse(results=results)

    async def _delete(self, call: Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse:
        pace = call.pace
        topics = request.topics or [
            DeleteTopicState(name=name) async for name in pace.over(request.topic_names)
        ]
        mentions = await pace.mentions(topics, attrgetter("name", "topic_id"))
        results = [
            DeletableTopicResult(name=name, topic_id=topic_id)
            async for name, topic_id in pace.over(mentions)
        ]
        deleted: set[UUID] = set()
        try:
            if not self._settings.current.delete_topic_enable:
                code = (
                    ErrorCode.TOPIC_DELETION_DISABLED
                    if call.version >= 3
                    else ErrorCode.INVALID_REQUEST
                )
                raise ApiError(code, "delete.topic.enable is false.")
            # A stale image could take a name for a topic that is gone, or miss a new one.
            await self._forwarder.catch_up(request.timeout_ms)
            async for result in pace.over(results, CHECK_WEIGHT):
                self._resolve(call, result, mentions[result.name, result.topic_id])
            results = await _refuse_twice_named(call, results)
            doomed = [result.topic_id for result in results if not result.error_code]
            for some in batches(doomed, TOPICS_AT_ONCE):
                await self._forwarder.ask(DeleteTopics(some), request.timeout_ms)
                deleted.update(some)
        except ApiError as error:
            async for result in pace.over(results):
                if not result.error_code and result.topic_id not in deleted:
                    refuse(result, error)
        return DeleteTopicsResponse(responses=results)

    def _resolve(self, call: Call, result: DeletableTopicResult, mentions: int) -> None:
        ref: TopicRef = result.topic_id if result.name is None else result.name
        try:
            if (result.name is None) == (result.topic_id == NO_UUID) or mentions > 1:
                raise ApiError(ErrorCode.INVALID_REQUEST, NAME_IT_ONCE)
            if isinstance(ref, str) and not call.access.may(Op.DELETE):
                call.access.require(Op.DESCRIBE, Kind.TOPIC, ref)
            if (topic := self._lookup.topic(ref)) is None:
                by_id = isinstance(ref, UUID)
                raise ApiError(
                    ErrorCode.UNKNOWN_TOPIC_ID if by_id else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                )
            if call.access.may_describe_topic(topic.name):
                result.name = topic.name
            if not call.access.may(Op.DELETE):
                call.access.require(Op.DELETE, Kind.TOPIC, topic.name)
            charge_mutations(call, len(topic.partitions), strict=call.version >= 5)
            result.name, result.topic_id = topic.name, topic.id
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message


async def _refuse_twice_named(
    call: Call, results: list[DeletableTopicResult]
) -> list[DeletableTopicResult]:
    """A topic that was given by both its name and its id gets one answer, and stays."""
    refused = [result for result in results if result.error_code]
    found: dict[UUID, DeletableTopicResult] = {}
    async for result in call.pace.over(results):
        if not result.error_code:
            if result.topic_id in found:
                result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, NAME_IT_ONCE
            found[result.topic_id] = result
    return [*refused, *found.values()]


def _new_topic(topic: CreatableTopic) -> NewTopic:
    if unset := [entry.name for entry in topic.configs if entry.value is None]:
        raise ApiError(ErrorCode.INVALID_CONFIG, f"{unset[0]} has no value.")
    config = {entry.name: entry.value or "" for entry in topic.configs}
    partitions, factor = (
        None if count == BROKER_DEFAULT else count
        for count in (topic.num_partitions, topic.replication_factor)
    )
    if not topic.assignments:
        return NewTopic(topic.name, config, partitions, factor)
    if partitions is not None or factor is not None:
        message = "With an assignment, the partition count and replication factor must be -1."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    assignments = sorted(topic.assignments, key=lambda each: each.partition_index)
    if any(each.partition_index != index for index, each in enumerate(assignments)):
        message = "The assignment must name each partition once, counting from 0."
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return NewTopic(topic.name, config, assignment=[each.broker_ids for each in assignments])
