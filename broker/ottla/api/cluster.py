"""Metadata, DescribeCluster and FindCoordinator: which broker to talk to."""

from ottla.api.auto_create import AutoCreator
from ottla.api.lookup import Endpoint, endpoints
from ottla.api.route import Call, DirectRoute, Route
from ottla.config import BrokerConfig
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.image import Topic
from ottla.metadata.records import NO_LEADER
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
    MetadataResponsePartition,
    MetadataResponseTopic,
)
from ottla.security.acls import Kind, Op

COORDINATOR_TOPICS = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}  # By key type.
BROKER_ENDPOINTS, CONTROLLER_ENDPOINTS = 1, 2

_FORBIDDEN = ErrorCode.TOPIC_AUTHORIZATION_FAILED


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

    def routes(self) -> list[Route | DirectRoute]:
        return [
            DirectRoute(MetadataRequest, range(14), self._metadata),
            Route(DescribeClusterRequest, range(3), self._describe),
            DirectRoute(FindCoordinatorRequest, range(7), self._find_coordinator),
        ]

    def _metadata(self, call: Call, request: MetadataRequest) -> None:
        brokers = self._live_brokers(call)
        # When the last broker stops, none is live. Told so, librdkafka can forget every address
        # that it has, and never connect again (librdkafka#5301).
        listed = brokers or endpoints(self._view.image, call.listener_name, [self._config.node_id])
        response = MetadataResponse(
            brokers=[MetadataResponseBroker(**broker._asdict()) for broker in listed],
            cluster_id=self._cluster_id,
            controller_id=self._controller_among(brokers),
            topics=self._topics(call, request, {broker.node_id for broker in brokers}),
        )
        if request.include_cluster_authorized_operations:
            response.cluster_authorized_operations = _cluster_operations(call)
        for topic in response.topics if request.include_topic_authorized_operations else ():
            if topic.name and topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                topic.topic_authorized_operations = call.access.operations(Kind.TOPIC, topic.name)
        call.reply(response)

    def _topics(
        self, call: Call, request: MetadataRequest, reachable: set[int]
    ) -> list[MetadataResponseTopic]:
        image, may_see = self._view.image, call.access.may_describe_topic
        if request.topics is None or (call.version == 0 and not request.topics):
            visible = (topic for topic in image.topics.values() if may_see(topic.name))
            return [self._known(topic, call.version, reachable) for topic in visible]
        if call.version < 12 and any(
            t.name is None or t.topic_id != NO_UUID for t in request.topics
        ):
            code = ErrorCode.INVALID_REQUEST
            return [
                MetadataResponseTopic(
                    name=topic.name or "", topic_id=topic.topic_id, error_code=code
                )
                for topic in request.topics
            ]
        # As in Kafka, a request that gives any id is answered for its ids alone.
        if ids := dict.fromkeys(t.topic_id for t in request.topics if t.topic_id != NO_UUID):
            return [
                self._known(known, call.version, reachable)
                if (known := image.topics_by_id.get(topic_id)) and may_see(known.name)
                else MetadataResponseTopic(
                    name=None,
                    topic_id=topic_id,
                    error_code=_FORBIDDEN if known else ErrorCode.UNKNOWN_TOPIC_ID,
                )
                for topic_id in ids
            ]
        return [
            self._known(image.topics[name], call.version, reachable)
            if name in image.topics and may_see(name)
            else self._unknown(call, name, request.allow_auto_topic_creation)
            for name in dict.fromkeys(topic.name or "" for topic in request.topics)
        ]

    def _known(self, topic: Topic, version: int, reachable: set[int]) -> MetadataResponseTopic:
        partitions = []
        for index, state in enumerate(topic.partitions):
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
            partitions.append(partition)
        return MetadataResponseTopic(
            name=topic.name,
            topic_id=topic.id,
            is_internal=topic.name in INTERNAL_TOPICS,
            partitions=partitions,
        )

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

    def _find_coordinator(self, call: Call, request: FindCoordinatorRequest) -> None:
        batched = call.version >= 4
        keys = request.coordinator_keys if batched else [request.key]
        found = [self._coordinator(call, request.key_type, key) for key in keys]
        if batched:
            call.reply(FindCoordinatorResponse(coordinators=found))
            return
        call.reply(
            FindCoordinatorResponse(
                error_code=found[0].error_code,
                error_message=found[0].error_message,
                node_id=found[0].node_id,
                host=found[0].host,
                port=found[0].port,
            )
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
