"""The brokers as a whole: their quorum, their standing, their features, and removing one."""

from ottla.api.forwarding import Forwarder, refuse
from ottla.api.route import Call, Route
from ottla.api.versions import FEATURES
from ottla.config import BrokerConfig
from ottla.metadata import requests
from ottla.metadata.changes import Unregister
from ottla.metadata.topic_rules import KAFKA_METADATA_TOPIC
from ottla.metadata.view import MetadataView
from ottla.protocol.describe_brokers import DescribeBrokersRequest, DescribeBrokersResponse
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import describe_quorum as quorum
from ottla.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)
from ottla.protocol.messages.update_features import (
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from ottla.security.acls import Op

UPGRADE_TYPES = (1, 2, 3)


class Brokers:
    def __init__(self, config: BrokerConfig, view: MetadataView, forwarder: Forwarder) -> None:
        self._config = config
        self._view = view
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(quorum.DescribeQuorumRequest, range(3), self._describe_quorum),
            Route(UnregisterBrokerRequest, range(1), self._unregister),
            Route(UpdateFeaturesRequest, range(3), update_features),
            Route(DescribeBrokersRequest, range(1), self._describe, advertised=False),
        ]

    async def _describe(self, call: Call, _: DescribeBrokersRequest) -> DescribeBrokersResponse:
        try:
            call.access.require(Op.DESCRIBE)
            response = (await self._forwarder.ask(requests.DescribeBrokers(), 0)).brokers
        except ApiError as error:
            return refuse(DescribeBrokersResponse(), error)
        assert response is not None
        may_see = call.access.may_describe_topic
        for broker in response.brokers:
            broker.objections = [each for each in broker.objections if may_see(each.topic)]
            broker.exposed_topics = list(filter(may_see, broker.exposed_topics))
        return response

    async def _describe_quorum(
        self, call: Call, request: quorum.DescribeQuorumRequest
    ) -> quorum.DescribeQuorumResponse:
        response = quorum.DescribeQuorumResponse()
        asked = [(t.topic_name, p.partition_index) for t in request.topics for p in t.partitions]
        try:
            call.access.require(Op.DESCRIBE)
            if asked == [(KAFKA_METADATA_TOPIC, 0)]:
                state = (await self._forwarder.ask(requests.DescribeQuorum())).quorum
            else:
                state = None
        except ApiError as error:
            return refuse(response, error)
        code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        async for name, index in call.pace.over(asked):
            partition = state or quorum.ResponsePartitionData(
                partition_index=index, error_code=code
            )
            response.topics.append(
                quorum.ResponseTopicData(topic_name=name, partitions=[partition])
            )
        if state is not None:
            response.nodes = [self._node(voter.replica_id) for voter in state.current_voters]
        return response

    def _node(self, node_id: int) -> quorum.Node:
        node, broker = quorum.Node(node_id=node_id), self._view.image.brokers.get(node_id)
        if broker is not None and (address := broker.profile.peer_address) is not None:
            name = self._config.controller_listener_names or ""
            node.listeners.append(quorum.Listener(name=name, host=address.host, port=address.port))
        return node

    async def _unregister(
        self, call: Call, request: UnregisterBrokerRequest
    ) -> UnregisterBrokerResponse:
        def translate(node_id: int) -> Unregister:
            call.access.require(Op.ALTER)
            return Unregister(node_id)

        response = UnregisterBrokerResponse()
        await self._forwarder.make(call, [response], [request.broker_id], translate)
        return response


async def update_features(call: Call, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    """Each feature has one level, at which a cluster is founded. Asking for that one succeeds."""
    try:
        call.access.require(Op.ALTER)
        for update in request.feature_updates:
            if (level := FEATURES.get(update.feature)) is None:
                problem = f"{update.feature[:100]} is none of {', '.join(FEATURES)}."
            elif update.max_version_level != level or update.upgrade_type not in UPGRADE_TYPES:
                problem = f"{update.feature} can only be at level {level}."
            else:
                continue
            raise ApiError(ErrorCode.INVALID_UPDATE_VERSION, problem)
    except ApiError as error:
        return refuse(UpdateFeaturesResponse(), error)
    results = [UpdatableFeatureResult(feature=each.feature) for each in request.feature_updates]
    return UpdateFeaturesResponse(error_message=None, results=results)
