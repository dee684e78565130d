"""A request for each API, and the permissions that Kafka asks of it."""

from collections.abc import Callable
from dataclasses import dataclass

from ottla.protocol.describe_backlogs import ConsumerPosition, DescribeBacklogsRequest
from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.messages import (
    add_offsets_to_txn,
    alter_configs,
    alter_user_scram_credentials,
    consumer_group_describe,
    consumer_group_heartbeat,
    create_acls,
    create_partitions,
    create_topics,
    delete_acls,
    delete_groups,
    delete_records,
    delete_topics,
    describe_acls,
    describe_client_quotas,
    describe_configs,
    describe_groups,
    describe_log_dirs,
    describe_producers,
    describe_quorum,
    describe_transactions,
    describe_user_scram_credentials,
    elect_leaders,
    end_txn,
    find_coordinator,
    heartbeat,
    incremental_alter_configs,
    init_producer_id,
    join_group,
    leave_group,
    list_config_resources,
    list_groups,
    list_offsets,
    list_partition_reassignments,
    list_transactions,
    metadata,
    offset_commit,
    offset_delete,
    offset_fetch,
    sync_group,
    txn_offset_commit,
    unregister_broker,
    update_features,
    write_txn_markers,
)
from ottla.protocol.messages import add_partitions_to_txn as adding
from ottla.protocol.messages import alter_client_quotas as quotas
from ottla.protocol.messages import alter_partition_reassignments as moving
from ottla.protocol.messages import describe_topic_partitions as paged
from ottla.protocol.messages import offset_for_leader_epoch as epochs
from tests.harness import configs
from tests.harness.access import (
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    GROUP,
    IDEMPOTENT_WRITE,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    Acl,
    allow,
    credential,
)
from tests.harness.batches import TRANSACTIONAL, batch
from tests.harness.groups import LONG_MS, fetch_group
from tests.harness.topics import (
    LATEST,
    TIMEOUT_MS,
    creatable,
    fetch_request,
    produce_request,
)


@dataclass(frozen=True)
class Case:
    build: Callable  # Makes the request, given a scene.
    needs: tuple[tuple[int, int], ...]  # Operations, each with the kind of its resource.
    versions: range
    instead: tuple[int, ...]  # Operations on the cluster, any of which does in place of `needs`.
    hides: bool  # Without permission there is no error, and the scene is left out.

    def __str__(self):
        return self.build.__name__


CASES = []


def needs(*pairs, versions=range(99), instead=(), hides=False):
    return lambda build: CASES.append(Case(build, pairs, versions, instead, hides))


# Records.


@needs((WRITE, TOPIC))
def produce(scene):
    return produce_request((scene.partition, batch(b"b")))


@needs((WRITE, TRANSACTIONAL_ID), (WRITE, TOPIC))
def produce_in_a_transaction(scene):
    records = batch(b"b", flags=TRANSACTIONAL, base_sequence=0, **scene.identity)
    return produce_request((scene.partition, records), transactional_id=scene.producer.id)


@needs((READ, TOPIC))
def fetch(scene):
    return fetch_request(scene.partition.at(0))


@needs((DESCRIBE, TOPIC))
def latest_offset(scene):
    partitions = [list_offsets.ListOffsetsPartition(timestamp=LATEST)]
    topic = list_offsets.ListOffsetsTopic(name=scene.topic.name, partitions=partitions)
    return list_offsets.ListOffsetsRequest(replica_id=-1, topics=[topic])


@needs((DESCRIBE, TOPIC), instead=(CLUSTER_ACTION,))
def end_of_epoch(scene):
    topic = epochs.OffsetForLeaderTopic(
        topic=scene.topic.name, partitions=[epochs.OffsetForLeaderPartition()]
    )
    return epochs.OffsetForLeaderEpochRequest(replica_id=-1, topics=[topic])


@needs((DELETE, TOPIC))
def record_deletion(scene):
    partitions = [delete_records.DeleteRecordsPartition(offset=1)]
    topic = delete_records.DeleteRecordsTopic(name=scene.topic.name, partitions=partitions)
    return delete_records.DeleteRecordsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


@needs((READ, TOPIC))
def producers_of_a_partition(scene):
    topic = describe_producers.TopicRequest(name=scene.topic.name, partition_indexes=[0])
    return describe_producers.DescribeProducersRequest(topics=[topic])


# Topics.


@needs((DESCRIBE, TOPIC))
def metadata_by_name(scene):
    return metadata.MetadataRequest(topics=[metadata.MetadataRequestTopic(name=scene.topic.name)])


@needs((DESCRIBE, TOPIC), versions=range(12, 99))
def metadata_by_id(scene):
    topic = metadata.MetadataRequestTopic(name=None, topic_id=scene.topic.id)
    return metadata.MetadataRequest(topics=[topic])


@needs((DESCRIBE, TOPIC), versions=range(1, 99), hides=True)
def metadata_of_all(scene):
    return metadata.MetadataRequest(topics=None)


@needs((DESCRIBE, TOPIC), versions=range(1), hides=True)
def metadata_of_all_in_version_0(scene):
    return metadata.MetadataRequest(topics=[])


@needs((DESCRIBE, TOPIC))
def partitions_by_name(scene):
    return paged.DescribeTopicPartitionsRequest(topics=[paged.TopicRequest(name=scene.topic.name)])


@needs((DESCRIBE, TOPIC), hides=True)
def partitions_of_all(scene):
    return paged.DescribeTopicPartitionsRequest()


@needs((CREATE, TOPIC), instead=(CREATE,))
def topic_creation(scene):
    topics = [creatable(scene.new_name)]
    return create_topics.CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS)


@needs((ALTER, TOPIC))
def more_partitions(scene):
    topic = create_partitions.CreatePartitionsTopic(
        name=scene.topic.name, count=2, assignments=None
    )
    return create_partitions.CreatePartitionsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


@needs((DELETE, TOPIC), instead=(DELETE,))
def topic_deletion(scene):
    return delete_topics.DeleteTopicsRequest(
        topic_names=[scene.topic.name],
        topics=[delete_topics.DeleteTopicState(name=scene.topic.name)],
        timeout_ms=TIMEOUT_MS,
    )


@needs((DELETE, TOPIC), versions=range(6, 99), instead=(DELETE,))
def topic_deletion_by_id(scene):
    topic = delete_topics.DeleteTopicState(name=None, topic_id=scene.topic.id)
    return delete_topics.DeleteTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS)


# Settings.


def _settings_cases(subject, kind, resource_type, key, value):
    def name_in(scene):
        return configs.EVERY_BROKER if kind == CLUSTER else scene.resource(kind)[1]

    def describing(scene):
        resource = describe_configs.DescribeConfigsResource(
            resource_type=resource_type, resource_name=name_in(scene), configuration_keys=[key]
        )
        return describe_configs.DescribeConfigsRequest(resources=[resource])

    def editing(scene):
        resource = configs.changes(resource_type, name_in(scene), (key, configs.SET, value))
        return incremental_alter_configs.IncrementalAlterConfigsRequest(resources=[resource])

    def replacing(scene):
        resource = alter_configs.AlterConfigsResource(
            resource_type=resource_type,
            resource_name=name_in(scene),
            configs=[alter_configs.AlterableConfig(name=key, value=str(value + 1))],
        )
        return alter_configs.AlterConfigsRequest(resources=[resource])

    for build in (describing, editing, replacing):
        build.__name__ += f"_{subject}_settings"
        needs((DESCRIBE_CONFIGS if build is describing else ALTER_CONFIGS, kind))(build)


_settings_cases("topic", TOPIC, configs.TOPIC, "segment.ms", 900_000_000)
_settings_cases("group", GROUP, configs.GROUP, "consumer.session.timeout.ms", 50_000)
_settings_cases("cluster", CLUSTER, configs.BROKER, "log.roll.ms", 900_000_000)


@needs((DESCRIBE_CONFIGS, CLUSTER))
def resources_with_settings(scene):
    return list_config_resources.ListConfigResourcesRequest()


# Groups.


@needs((DESCRIBE, GROUP))
def group_coordinator(scene):
    key = scene.group.id
    return find_coordinator.FindCoordinatorRequest(key=key, coordinator_keys=[key])


@needs((READ, GROUP))
def join(scene):
    return join_group.JoinGroupRequest(
        group_id=scene.group.id,
        session_timeout_ms=100,
        rebalance_timeout_ms=1,
        protocol_type="test",
        protocols=[join_group.JoinGroupRequestProtocol(name="range")],
    )


@needs((READ, GROUP))
def sync(scene):
    return sync_group.SyncGroupRequest(
        group_id=scene.group.id, member_id="m", protocol_type="test", protocol_name="range"
    )


@needs((READ, GROUP))
def classic_heartbeat(scene):
    return heartbeat.HeartbeatRequest(group_id=scene.group.id, member_id="m")


@needs((READ, GROUP))
def leave(scene):
    members = [leave_group.MemberIdentity(member_id="m")]
    return leave_group.LeaveGroupRequest(group_id=scene.group.id, member_id="m", members=members)


@needs((READ, GROUP), (DESCRIBE, TOPIC))
def consumer_heartbeat(scene):
    return consumer_group_heartbeat.ConsumerGroupHeartbeatRequest(
        group_id=scene.group.id,
        member_id="m",
        rebalance_timeout_ms=LONG_MS,
        subscribed_topic_names=[scene.topic.name],
        topic_partitions=[],
    )


@needs((DESCRIBE, GROUP))
def classic_group_description(scene):
    return describe_groups.DescribeGroupsRequest(groups=[scene.group.id])


@needs((DESCRIBE, GROUP))
def consumer_group_description(scene):
    return consumer_group_describe.ConsumerGroupDescribeRequest(group_ids=[scene.group.id])


@needs((DESCRIBE, GROUP), instead=(DESCRIBE,), hides=True)
def all_groups(scene):
    return list_groups.ListGroupsRequest()


@needs((DELETE, GROUP))
def group_deletion(scene):
    return delete_groups.DeleteGroupsRequest(groups_names=[scene.group.id])


@needs((READ, GROUP), (READ, TOPIC))
def commit(scene):
    topic = offset_commit.OffsetCommitRequestTopic(
        name=scene.topic.name,
        topic_id=scene.topic.id,
        partitions=[offset_commit.OffsetCommitRequestPartition(committed_offset=7)],
    )
    return offset_commit.OffsetCommitRequest(group_id=scene.group.id, topics=[topic])


@needs((DESCRIBE, GROUP), (DESCRIBE, TOPIC))
def committed_offset(scene):
    return offset_fetch.OffsetFetchRequest(
        group_id=scene.group.id,
        topics=[offset_fetch.OffsetFetchRequestTopic(name=scene.topic.name, partition_indexes=[0])],
        groups=[fetch_group(scene.group.id, scene.topic)],
    )


@needs((DELETE, GROUP), (READ, TOPIC))
def offset_deletion(scene):
    topic = offset_delete.OffsetDeleteRequestTopic(
        name=scene.topic.name, partitions=[offset_delete.OffsetDeleteRequestPartition()]
    )
    return offset_delete.OffsetDeleteRequest(group_id=scene.group.id, topics=[topic])


# Producers and transactions.


@needs((IDEMPOTENT_WRITE, CLUSTER))
def idempotent_producer_id(scene):
    return init_producer_id.InitProducerIdRequest(transactional_id=None)


@needs((WRITE, TRANSACTIONAL_ID))
def transactional_producer_id(scene):
    return init_producer_id.InitProducerIdRequest(
        transactional_id=scene.producer.id, transaction_timeout_ms=LONG_MS
    )


@needs((DESCRIBE, TRANSACTIONAL_ID), versions=range(1, 99))
def transaction_coordinator(scene):
    key = scene.producer.id
    return find_coordinator.FindCoordinatorRequest(key_type=1, key=key, coordinator_keys=[key])


@needs((WRITE, TRANSACTIONAL_ID), (WRITE, TOPIC), versions=range(4))
def partitions_for_a_transaction(scene):
    return adding.AddPartitionsToTxnRequest(
        v3_and_below_transactional_id=scene.producer.id,
        v3_and_below_topics=[adding.AddPartitionsToTxnTopic(name=scene.topic.name, partitions=[0])],
        **{f"v3_and_below_{name}": value for name, value in scene.identity.items()},
    )


@needs((CLUSTER_ACTION, CLUSTER), versions=range(4, 99))
def partitions_for_a_transaction_as_a_broker(scene):
    transaction = adding.AddPartitionsToTxnTransaction(
        transactional_id=scene.producer.id,
        topics=[adding.AddPartitionsToTxnTopic(name=scene.topic.name, partitions=[0])],
        **scene.identity,
    )
    return adding.AddPartitionsToTxnRequest(transactions=[transaction])


@needs((WRITE, TRANSACTIONAL_ID), (READ, GROUP))
def group_for_a_transaction(scene):
    return add_offsets_to_txn.AddOffsetsToTxnRequest(
        transactional_id=scene.producer.id, group_id=scene.group.id, **scene.identity
    )


@needs((WRITE, TRANSACTIONAL_ID), (READ, GROUP), (READ, TOPIC))
def commit_in_a_transaction(scene):
    topic = txn_offset_commit.TxnOffsetCommitRequestTopic(
        name=scene.topic.name,
        topic_id=scene.topic.id,
        partitions=[txn_offset_commit.TxnOffsetCommitRequestPartition(committed_offset=7)],
    )
    return txn_offset_commit.TxnOffsetCommitRequest(
        transactional_id=scene.producer.id,
        group_id=scene.group.id,
        topics=[topic],
        **scene.identity,
    )


@needs((WRITE, TRANSACTIONAL_ID))
def abort(scene):
    return end_txn.EndTxnRequest(transactional_id=scene.producer.id, **scene.identity)


@needs((CLUSTER_ACTION, CLUSTER), instead=(ALTER,))
def marker(scene):
    topic = write_txn_markers.WritableTxnMarkerTopic(name=scene.topic.name, partition_indexes=[0])
    abort = write_txn_markers.WritableTxnMarker(topics=[topic], **scene.identity)
    return write_txn_markers.WriteTxnMarkersRequest(markers=[abort])


@needs((DESCRIBE, TRANSACTIONAL_ID))
def transaction_description(scene):
    return describe_transactions.DescribeTransactionsRequest(transactional_ids=[scene.producer.id])


@needs((DESCRIBE, TRANSACTIONAL_ID), hides=True)
def all_transactions(scene):
    return list_transactions.ListTransactionsRequest()


# The cluster.


@needs((DESCRIBE, CLUSTER), versions=range(3, 99))
def log_directories(scene):
    return describe_log_dirs.DescribeLogDirsRequest(topics=None)


@needs((DESCRIBE, CLUSTER), versions=range(3), hides=True)
def log_directories_before_there_was_a_code(scene):
    return describe_log_dirs.DescribeLogDirsRequest(topics=None)


@needs((DESCRIBE, CLUSTER))
def quorum(scene):
    topic = describe_quorum.RequestTopicData(
        topic_name="__cluster_metadata", partitions=[describe_quorum.RequestPartitionData()]
    )
    return describe_quorum.DescribeQuorumRequest(topics=[topic])


@needs((DESCRIBE, TOPIC))
def backlog(scene):
    return DescribeBacklogsRequest(positions=[ConsumerPosition(topic=scene.topic.name)])


@needs((DESCRIBE, CLUSTER))
def standing_of_brokers(scene):
    return DescribeBrokersRequest()


@needs((DESCRIBE, CLUSTER))
def moves(scene):
    return list_partition_reassignments.ListPartitionReassignmentsRequest(topics=None)


@needs((ALTER, CLUSTER))
def move(scene):
    topic = moving.ReassignableTopic(
        name=scene.topic.name, partitions=[moving.ReassignablePartition(replicas=[0])]
    )
    return moving.AlterPartitionReassignmentsRequest(topics=[topic])


@needs((ALTER, CLUSTER))
def election(scene):
    topic = elect_leaders.TopicPartitions(topic=scene.topic.name, partitions=[0])
    return elect_leaders.ElectLeadersRequest(topic_partitions=[topic])


@needs((ALTER, CLUSTER))
def feature_update(scene):
    update = update_features.FeatureUpdateKey(feature="group.version", max_version_level=1)
    return update_features.UpdateFeaturesRequest(feature_updates=[update])


@needs((ALTER, CLUSTER))
def broker_removal(scene):
    return unregister_broker.UnregisterBrokerRequest(broker_id=77)


# ACLs, users and quotas.


@needs((DESCRIBE, CLUSTER))
def all_acls(scene):
    return Acl().as_message(describe_acls.DescribeAclsRequest)


@needs((ALTER, CLUSTER))
def acl_creation(scene):
    acl = allow("User:nobody", READ, TOPIC, scene.new_name)
    return create_acls.CreateAclsRequest(creations=[acl.as_message(create_acls.AclCreation)])


@needs((ALTER, CLUSTER))
def acl_deletion(scene):
    wanted = Acl(name=scene.new_name).as_message(delete_acls.DeleteAclsFilter)
    return delete_acls.DeleteAclsRequest(filters=[wanted])


@needs((DESCRIBE, CLUSTER))
def all_users(scene):
    return describe_user_scram_credentials.DescribeUserScramCredentialsRequest(users=[])


@needs((ALTER, CLUSTER))
def user_creation(scene):
    upsertions = [credential(scene.new_name)]
    return alter_user_scram_credentials.AlterUserScramCredentialsRequest(upsertions=upsertions)


@needs((DESCRIBE_CONFIGS, CLUSTER))
def all_quotas(scene):
    return describe_client_quotas.DescribeClientQuotasRequest()


@needs((ALTER_CONFIGS, CLUSTER))
def quota_change(scene):
    entry = quotas.RequestEntryData(
        entity=[quotas.RequestEntityData(entity_type="user", entity_name=scene.new_name)],
        ops=[quotas.OpData(key="producer_byte_rate", value=1000.0)],
    )
    return quotas.AlterClientQuotasRequest(entries=[entry])
