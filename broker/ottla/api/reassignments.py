"""Moving replicas and leaders on request."""

from ottla.api.forwarding import Forwarder, refuse
from ottla.api.route import Call, Route
from ottla.metadata.changes import Elect, Reassign
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import alter_partition_reassignments as altering
from ottla.protocol.messages import elect_leaders as electing
from ottla.protocol.messages import list_partition_reassignments as listing
from ottla.security.acls import Op

PREFERRED, UNCLEAN = 0, 1
SCANNED_PER_ELEMENT = 20  # Partitions that are only checked for a move.


class Reassignments:
    def __init__(self, view: MetadataView, forwarder: Forwarder) -> None:
        self._view = view
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(altering.AlterPartitionReassignmentsRequest, range(2), self._alter),
            Route(listing.ListPartitionReassignmentsRequest, range(1), self._list),
            Route(electing.ElectLeadersRequest, range(3), self._elect),
        ]

    async def _alter(
        self, call: Call, request: altering.AlterPartitionReassignmentsRequest
    ) -> altering.AlterPartitionReassignmentsResponse:
        may_change_factor = request.allow_replication_factor_change
        response = altering.AlterPartitionReassignmentsResponse(
            allow_replication_factor_change=may_change_factor, error_message=None
        )
        results, changes = [], []
        async for topic in call.pace.over(request.topics):
            response.responses.append(altering.ReassignableTopicResponse(name=topic.name))
            async for wanted in call.pace.over(topic.partitions):
                index = wanted.partition_index
                result = altering.ReassignablePartitionResponse(partition_index=index)
                response.responses[-1].partitions.append(result)
                results.append(result)
                changes.append(Reassign(topic.name, index, wanted.replicas, may_change_factor))
        try:
            call.access.require(Op.ALTER)
        except ApiError as error:
            async for result in call.pace.over(results):
                refuse(result, error)
            return refuse(response, error)
        await self._forwarder.make(
            call, results, changes, lambda change: change, request.timeout_ms
        )
        return response

    async def _list(
        self, call: Call, request: listing.ListPartitionReassignmentsRequest
    ) -> listing.ListPartitionReassignmentsResponse:
        response = listing.ListPartitionReassignmentsResponse(error_message=None)
        try:
            call.access.require(Op.DESCRIBE)
            await self._forwarder.catch_up(request.timeout_ms)
        except ApiError as error:
            return refuse(response, error)
        wanted: dict[str, set[int]] = {}
        async for asked in call.pace.over(request.topics or ()):
            wanted.setdefault(asked.name, set()).update(asked.partition_indexes)
        topics = self._view.image.topics
        async for name in call.pace.over(list(topics) if request.topics is None else wanted):
            states = topics[name].partitions if name in topics else ()
            await call.pace.spend(len(states) // SCANNED_PER_ELEMENT)
            moving = [
                listing.OngoingPartitionReassignment(
                    partition_index=index,
                    replicas=list(state.replicas),
                    adding_replicas=list(state.adding),
                    removing_replicas=list(state.removing),
                )
                for index, state in enumerate(states)
                if state.move is not None and (request.topics is None or index in wanted[name])
            ]
            if moving:
                response.topics.append(
                    listing.OngoingTopicReassignment(name=name, partitions=moving)
                )
        return response

    async def _elect(
        self, call: Call, request: electing.ElectLeadersRequest
    ) -> electing.ElectLeadersResponse:
        response, asked = electing.ElectLeadersResponse(), request.topic_partitions
        permitted = call.access.may(Op.ALTER)
        if not permitted:
            response.error_code = ErrorCode.CLUSTER_AUTHORIZATION_FAILED
        elif request.election_type not in (PREFERRED, UNCLEAN):
            return electing.ElectLeadersResponse(error_code=ErrorCode.INVALID_REQUEST)
        elif asked is None:
            asked = [
                electing.TopicPartitions(topic=name, partitions=list(range(len(topic.partitions))))
                async for name, topic in call.pace.over(dict(self._view.image.topics).items())
            ]
        results, partitions = [], []
        async for topic in call.pace.over(asked or ()):
            outcome = electing.ReplicaElectionResult(topic=topic.topic)
            response.replica_election_results.append(outcome)
            async for index in call.pace.over(topic.partitions):
                outcome.partition_result.append(electing.PartitionResult(partition_id=index))
                partitions.append((topic.topic, index))
            results += outcome.partition_result

        def translate(partition: tuple[str, int]) -> Elect:
            call.access.require(Op.ALTER)
            return Elect(*partition, unclean=request.election_type == UNCLEAN)

        await self._forwarder.make(call, results, partitions, translate, request.timeout_ms)
        # Asked for all, Kafka tells only of those that needed it.
        if request.topic_partitions is None:
            async for outcome in call.pace.over(response.replica_election_results):
                outcome.partition_result = [
                    result
                    for result in outcome.partition_result
                    if result.error_code != ErrorCode.ELECTION_NOT_NEEDED
                ]
        return response
