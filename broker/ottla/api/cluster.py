"""Metadata, DescribeCluster and FindCoordinator: which broker to talk to."""

from dataclasses import dataclass
from uuid import UUID

from ottla.api.auto_create import AutoCreator
from ottla.api.lookup import Endpoint, endpoints
from ottla.api.route import Call, Route
from ottla.api.topic_listings import Form, TopicListings
from ottla.config import BrokerConfig
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.topic_rules import (
    INTERNAL_TOPICS,
    OFFSETS_TOPIC,
    TRANSACTIONS_TOPIC,
    check_topic_name,
)
from ottla.metadata.view import MetadataView
from ottla.protocol import NO_UUID
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.hashing import partition_for
from ottla.protocol.messages.describe_cluster import (
    DescribeClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
)
from ottla.protocol.messages.find_coordinator import (
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)
from ottla.protocol.messages.metadata import (
    MetadataRequest,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponseTopic,
)
from ottla.security.acls import Kind, Op

COORDINATOR_TOPICS = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}  # By key type.
BROKER_ENDPOINTS, CONTROLLER_ENDPOINTS = 1, 2

_FORBIDDEN = ErrorCode.TOPIC_AUTHORIZATION_FAILED


@dataclass(frozen=True, kw_only=True)
class MetadataRoute(Route):
    after_join_group: Route  # Serves a request that follows a JoinGroup on its connection.


class Cluster:
    def __init__(
        self,
        config: BrokerConfig,
        cluster_id: str,
        view: MetadataView,
        channel: ControllerChannel,
        creator: AutoCreator,
    ) -> None:
        self._config = config
        self._cluster_id = cluster_id
        self._view = view
        self._channel = channel
        self._creator = creator
        self._listings = TopicListings(view)

    def routes(self) -> list[Route]:
        versions = range(14)
        to_assign = Route(MetadataRequest, versions, self._metadata_to_assign)
        return [
            MetadataRoute(MetadataRequest, versions, self._metadata, after_join_group=to_assign),
            Route(DescribeClusterRequest, range(3), self._describe),
            Route(FindCoordinatorRequest, range(7), self._find_coordinator),
        ]

    async def _metadata(self, call: Call, request: MetadataRequest) -> MetadataResponse:
        brokers = self._live_brokers(call)
        while True:
            form = Form(call.version, frozenset(broker.node_id for broker in brokers))
            topics = await self._topics(call, request, form)
            if call.pace.arrival is None:
                break
            # The request has paused, and each leader that it names must be among the brokers.
            brokers, before = self._live_brokers(call), brokers
            if brokers == before:
                break
        # When the last broker stops, none is live. Told so, librdkafka can forget every address
        # that it has, and never connect again (librdkafka#5301).
        listed = brokers or endpoints(self._view.image, call.listener_name, [self._config.node_id])
        response = MetadataResponse(
            brokers=[MetadataResponseBroker(**broker._asdict()) for broker in listed],
            cluster_id=self._cluster_id,
            controller_id=self._controller_among(brokers),
            topics=topics,
        )
        if request.include_cluster_authorized_operations:
            response.cluster_authorized_operations = _cluster_operations(call)
        return response

    async def _metadata_to_assign(self, call: Call, request: MetadataRequest) -> MetadataResponse:
        """A group's leader assigns the partitions that this reply lists, so it waits for creation.

        kafka-go watches for changes only from its next Metadata on. A topic that appeared between
        the two requests would never be assigned.
        """
        missing = []
        creatable = request.topics if request.allow_auto_topic_creation else None
        async for asked in call.pace.over(creatable or ()):
            if asked.name and asked.name not in self._view.image.topics:
                unknown = self._unknown(call, asked.name, asks_to_create=True)
                if unknown.error_code != _FORBIDDEN:
                    missing.append(asked.name)
        await self._creator.wait_for(missing)
        return await self._metadata(call, request)

    async def _topics(
        self, call: Call, request: MetadataRequest, form: Form
    ) -> list[MetadataResponseTopic]:
        with_operations, pace = request.include_topic_authorized_operations, call.pace
        if request.topics is None or (call.version == 0 and not request.topics):
            return await self._listings.all(call, form, with_operations)
        names: dict[str | None, None] = {}
        ids: dict[UUID, None] = {}
        async for asked in pace.over(request.topics):
            names[asked.name] = None
            if asked.topic_id != NO_UUID:
                ids[asked.topic_id] = None
        if call.version < 12 and (ids or None in names):
            code = ErrorCode.INVALID_REQUEST
            return [
                MetadataResponseTopic(name=it.name or "", topic_id=it.topic_id, error_code=code)
                async for it in pace.over(request.topics)
            ]
        # As in Kafka, a request that gives any id is answered for its ids alone.
        if ids:
            return [await self._by_id(call, request, form, each) async for each in pace.over(ids)]
        if None in names:
            names[""] = names.pop(None)
        return [
            await self._by_name(call, request, form, name or "") async for name in pace.over(names)
        ]

    async def _by_id(
        self, call: Call, request: MetadataRequest, form: Form, topic_id: UUID
    ) -> MetadataResponseTopic:
        topic = self._view.image.topics_by_id.get(topic_id)
        if topic is None or not call.access.may_describe_topic(topic.name):
            code = ErrorCode.UNKNOWN_TOPIC_ID if topic is None else _FORBIDDEN
            return MetadataResponseTopic(name=None, topic_id=topic_id, error_code=code)
        with_operations = request.include_topic_authorized_operations
        return await self._listings.one(call, form, topic, with_operations)

    async def _by_name(
        self, call: Call, request: MetadataRequest, form: Form, name: str
    ) -> MetadataResponseTopic:
        topic = self._view.image.topics.get(name)
        with_operations = request.include_topic_authorized_operations
        if topic is not None and call.access.may_describe_topic(name):
            return await self._listings.one(call, form, topic, with_operations)
        unknown = self._unknown(call, name, request.allow_auto_topic_creation)
        if with_operations and name and unknown.error_code != _FORBIDDEN:
            unknown.topic_authorized_operations = call.access.operations(Kind.TOPIC, name)
        return unknown

    def _unknown(self, call: Call, name: str, asks_to_create: bool) -> MetadataResponseTopic:
        creating = asks_to_create and self._config.auto_create_topics_enable
        access = call.access
        if not access.may_describe_topic(name) or (creating and not access.may_create_topic(name)):
            return MetadataResponseTopic(name=name, error_code=_FORBIDDEN)
        code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        try:
            check_topic_name(name)
        except ApiError as error:
            code = error.code
        else:
            creatable = name in COORDINATOR_TOPICS.values() or name not in INTERNAL_TOPICS
            if creating and creatable:
                self._creator.create_for(call, name)
        return MetadataResponseTopic(
            name=name, error_code=code, is_internal=name in INTERNAL_TOPICS
        )

    async def _describe(
        self, call: Call, request: DescribeClusterRequest
    ) -> DescribeClusterResponse:
        if request.endpoint_type != BROKER_ENDPOINTS:
            known = request.endpoint_type == CONTROLLER_ENDPOINTS
            code = (
                ErrorCode.MISMATCHED_ENDPOINT_TYPE if known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
            )
            message = "This is a broker's endpoint."
            return DescribeClusterResponse(error_code=code, error_message=message)
        image, live = self._view.image, self._live_brokers(call)
        everyone = endpoints(image, call.listener_name, image.brokers)
        response = DescribeClusterResponse(
            cluster_id=self._cluster_id,
            controller_id=self._controller_among(live),
            brokers=[
                DescribeClusterBroker(
                    broker_id=node_id,
                    host=host,
                    port=port,
                    rack=rack,
                    is_fenced=not image.is_live(node_id),
                )
                for node_id, host, port, rack in (
                    everyone if request.include_fenced_brokers else live
                )
            ],
        )
        if request.include_cluster_authorized_operations:
            response.cluster_authorized_operations = _cluster_operations(call)
        return response

    async def _find_coordinator(
        self, call: Call, request: FindCoordinatorRequest
    ) -> FindCoordinatorResponse:
        batched = call.version >= 4
        keys = request.coordinator_keys if batched else [request.key]
        found = [
            self._coordinator(call, request.key_type, key) async for key in call.pace.over(keys)
        ]
        if batched:
            return FindCoordinatorResponse(coordinators=found)
        return FindCoordinatorResponse(
            error_code=found[0].error_code,
            error_message=found[0].error_message,
            node_id=found[0].node_id,
            host=found[0].host,
            port=found[0].port,
        )

    def _coordinator(self, call: Call, key_type: int, key: str) -> Coordinator:
        absent = Coordinator(key=key, node_id=-1, port=-1)
        if (name := COORDINATOR_TOPICS.get(key_type)) is None:
            absent.error_code = ErrorCode.INVALID_REQUEST
            absent.error_message = "Ottla coordinates only consumer groups and transactions."
            return absent
        try:
            kind = Kind.GROUP if name == OFFSETS_TOPIC else Kind.TRANSACTIONAL_ID
            call.access.require(Op.DESCRIBE, kind, key)
        except ApiError as error:
            absent.error_code, absent.error_message = error.code, error.message
            return absent
        if (topic := self._view.image.topics.get(name)) is None:
            self._creator.create_soon(name)
        else:
            leader = topic.partitions[partition_for(key, len(topic.partitions))].leader
            for node_id, host, port, _ in endpoints(self._view.image, call.listener_name, [leader]):
                return Coordinator(key=key, node_id=node_id, host=host, port=port)
        absent.error_code = ErrorCode.COORDINATOR_NOT_AVAILABLE
        return absent

    def _live_brokers(self, call: Call) -> list[Endpoint]:
        image = self._view.image
        return endpoints(image, call.listener_name, filter(image.is_live, image.brokers))

    def _controller_among(self, brokers: list[Endpoint]) -> int:
        """Any broker forwards to the controller, so one stands in while there is an election."""
        node_ids = [broker.node_id for broker in brokers]
        preferred = (self._channel.controller_id, self._config.node_id, *node_ids)
        return next((node for node in preferred if node is not None and node in node_ids), -1)


def _cluster_operations(call: Call) -> int:
    return call.access.operations() if call.access.may(Op.DESCRIBE) else 0
