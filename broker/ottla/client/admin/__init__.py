"""The admin client. Each module adds the calls of one subject to `Admin`.

A call retries for up to `timeout_ms`, and then raises its last ApiError or OSError. A call that
takes many items answers for each, with an ApiError in place of the result where that one failed.
"""

from ottla.client.admin.acls import Acl, AclCalls, AclFilter
from ottla.client.admin.cluster import BrokerInfo, ClusterCalls, ClusterInfo, LogDir, QuorumInfo
from ottla.client.admin.configs import ConfigCalls, ConfigResource, ConfigValue
from ottla.client.admin.groups import GroupCalls, GroupInfo, GroupListing, MemberInfo
from ottla.client.admin.offsets import EARLIEST, LATEST, OffsetCalls
from ottla.client.admin.outcomes import Partition, failures, unwrap
from ottla.client.admin.quotas import QuotaCalls, QuotaEntity, user_entity
from ottla.client.admin.reassignments import ANY_BROKER, Reassignment, ReassignmentCalls
from ottla.client.admin.routing import DEFAULT_TIMEOUT_MS
from ottla.client.admin.topics import NewTopic, PartitionInfo, TopicCalls, TopicInfo
from ottla.client.admin.users import Credential, UserCalls
from ottla.protocol.acls import Operation, PatternType, Permission, ResourceType
from ottla.protocol.scram import Mechanism


class Admin(
    ClusterCalls,
    ReassignmentCalls,
    OffsetCalls,
    GroupCalls,
    TopicCalls,
    ConfigCalls,
    AclCalls,
    UserCalls,
    QuotaCalls,
):
    """`async with Admin(network, clock, addresses) as admin:` closes its connections afterwards."""


__all__ = [
    "ANY_BROKER",
    "DEFAULT_TIMEOUT_MS",
    "EARLIEST",
    "LATEST",
    "Acl",
    "AclFilter",
    "Admin",
    "BrokerInfo",
    "ClusterInfo",
    "ConfigResource",
    "ConfigValue",
    "Credential",
    "GroupInfo",
    "GroupListing",
    "LogDir",
    "Mechanism",
    "MemberInfo",
    "NewTopic",
    "Operation",
    "Partition",
    "PartitionInfo",
    "PatternType",
    "Permission",
    "QuorumInfo",
    "QuotaEntity",
    "Reassignment",
    "ResourceType",
    "TopicInfo",
    "failures",
    "unwrap",
    "user_entity",
]
