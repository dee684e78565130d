"""The table of broker settings. Those that give topics their defaults are in `topic_settings`."""

# ruff: noqa: RUF009  (`setting` returns a dataclass field, as `dataclasses.field` does.)

from dataclasses import dataclass, replace
from pathlib import Path

from ottla.config.kinds import (
    ADDRESS,
    BOOLEAN,
    DIRECTORY,
    INT_MAX,
    LONG_MAX,
    PRINCIPALS,
    SUBJECTS,
    TEXT,
    any_case,
    integer,
    limit,
    list_of,
    long,
    one_of,
    only,
    optional,
    raised_to,
    short,
)
from ottla.config.listeners import (
    ENDPOINTS,
    LISTENER_NAME,
    PEER_ADDRESS,
    PROTOCOL_MAP,
    SEEDS,
    Endpoint,
    Seed,
)
from ottla.config.security import PLAINTEXT
from ottla.config.security_settings import SecuritySettings
from ottla.config.table import DAY_MS, MIB, MINUTE_MS, Dynamic, setting
from ottla.host.network import Address

DEFAULT_ADDRESS = Address("127.0.0.1", 9092)

_BY_RACK = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
_AUTHORIZERS = (
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
)
_UP_TO_THREE = "Unset, it is 3, or the size of a smaller cluster."

_ASSIGNOR_CLASSES = {
    f"org.apache.kafka.coordinator.group.assignor.{name.title()}Assignor": name
    for name in ("uniform", "range")
}
_ASSIGNOR_NAME = one_of(*_ASSIGNOR_CLASSES.values())
_ASSIGNOR = replace(
    _ASSIGNOR_NAME, parse=lambda text: _ASSIGNOR_NAME.parse(_ASSIGNOR_CLASSES.get(text, text))
)
_GROUP_PROTOCOLS = only(
    list_of(any_case("classic", "consumer", "streams", "share"), ""),
    lambda protocols: "classic" in protocols,
    "a list of classic and any of consumer, streams and share",
)


@dataclass(frozen=True, kw_only=True)
class BrokerSettings(SecuritySettings):
    node_id: int = setting(
        integer(0),
        0,
        "This broker's id. It has to be written out once there are seeds.",
        broker_keys="node.id broker.id",
    )
    cluster_id: str | None = setting(
        optional(TEXT),
        None,
        "The cluster that this broker belongs to. With it set, the broker never founds one.",
        own=True,
    )
    broker_rack: str | None = setting(
        optional(TEXT), None, "The rack or zone. A partition's replicas are spread over racks."
    )
    log_dir: Path = setting(
        DIRECTORY, Path("ottla-logs"), "Where the data is kept.", broker_keys="log.dirs log.dir"
    )
    log_level: str = setting(
        any_case("DEBUG", "INFO", "WARNING", "ERROR"),
        "INFO",
        "The least severe messages that the broker prints.",
        own=True,
    )
    log_format: str = setting(
        one_of("text", "json"), "text", "How the broker prints its messages.", own=True
    )

    listeners: tuple[Endpoint, ...] = setting(
        ENDPOINTS,
        (Endpoint(PLAINTEXT, DEFAULT_ADDRESS),),
        "The addresses to bind. An empty host stands for every interface.",
    )
    advertised_listeners: tuple[Endpoint, ...] = setting(
        ENDPOINTS,
        (),
        "The addresses that others are told to use. A listener left out gives the address that it "
        "binds; the internal one gives this broker's seed. An empty host is the machine's name.",
    )
    listener_security_protocol_map: tuple[tuple[str, str], ...] = setting(
        PROTOCOL_MAP,
        (),
        "Each listener's protocol. A listener beyond loopback has to be named after its protocol "
        "or be listed here.",
    )
    controller_listener_names: str | None = setting(
        optional(LISTENER_NAME), None, "The internal listener, for elections and replication."
    )
    controller_quorum_voters: tuple[Seed, ...] = setting(
        SEEDS, (), "The seeds: every broker's internal listener. With none, the broker is alone."
    )
    controller_quorum_bootstrap_servers: tuple[Address, ...] = setting(
        list_of(PEER_ADDRESS, "a list of host:port"),
        (),
        "Seeds without ids, and so enough only for a broker that lists just itself.",
    )
    http_address: Address | None = setting(
        optional(ADDRESS), None, "Where to serve `/metrics`, `/healthz` and `/readyz`.", own=True
    )
    metrics_max_partitions: int = setting(
        integer(0),
        20_000,
        "The most replicas, and topics, that have metrics of their own.",
        own=True,
    )
    metrics_max_groups: int = setting(
        integer(0), 2000, "The most groups for which this broker reports metrics.", own=True
    )
    metrics_max_group_offsets: int = setting(
        integer(0), 20_000, "The most partitions of groups whose lag this broker reports.", own=True
    )

    num_partitions: int = setting(integer(1), 1, "Partitions of a topic that names no number.")
    default_replication_factor: int | None = setting(
        optional(integer(1)), None, f"Replicas of a topic that names no number. {_UP_TO_THREE}"
    )
    auto_create_topics_enable: bool = setting(
        BOOLEAN, True, "Create a topic when a client first asks for it."
    )
    delete_topic_enable: bool = setting(BOOLEAN, True, "Let clients delete topics.")
    max_partitions: int = setting(
        integer(1), 100_000, "The most partitions in the whole cluster.", own=True
    )

    quorum_voters: int = setting(
        only(integer(), (3, 5).__contains__, "3 or 5"),
        3,
        "How many brokers vote for the controller, once the cluster has that many.",
        own=True,
    )
    controller_quorum_election_timeout_ms: int = setting(
        integer(1), 1500, "Voters hold an election after the controller is silent for this long."
    )
    broker_heartbeat_interval_ms: int = setting(
        integer(1), 500, "How often a broker reports to the controller."
    )
    broker_session_timeout_ms: int = setting(
        integer(1), 3000, "A broker that is silent for this long loses its partitions to others."
    )
    controlled_shutdown_enable: bool = setting(
        BOOLEAN, True, "On SIGTERM, hand over leadership before stopping."
    )
    metadata_snapshot_entries: int = setting(
        integer(1), 5000, "Entries in the metadata log from one snapshot to the next.", own=True
    )

    replica_lag_time_max_ms: int = setting(
        long(1), 30_000, "A follower that has not caught up for this long is out of sync."
    )
    replica_fetch_max_bytes: int = setting(
        integer(0), MIB, "What a follower asks for at a time from one partition."
    )
    replica_fetch_response_max_bytes: int = setting(
        integer(0), 10 * MIB, "What a follower asks for at a time from one leader."
    )
    replica_fetch_wait_max_ms: int = setting(
        raised_to(10, integer(0)),
        500,
        "How long an idle follower may wait to hear of a new high watermark. Records are sent to "
        "it at once.",
    )
    replica_selector_class: str | None = setting(
        optional(one_of(_BY_RACK)),
        _BY_RACK,
        "Send a consumer that gives `client.rack` to a replica in that rack. Empty turns it off.",
    )
    leader_replication_throttled_rate: int = setting(
        long(0),
        LONG_MAX,
        "Bytes a second that throttled leaders send to replicas that are out of sync.",
        dynamic=Dynamic.EITHER,
    )
    follower_replication_throttled_rate: int = setting(
        long(0),
        LONG_MAX,
        "Bytes a second that throttled followers copy while they are out of sync.",
        dynamic=Dynamic.EITHER,
    )
    replica_alter_log_dirs_io_max_bytes_per_second: int = setting(
        long(0),
        LONG_MAX,
        "The rate of moves between log directories, which kafka-reassign-partitions sets.",
        inert="a broker has one directory",
        dynamic=Dynamic.EITHER,
    )

    auto_leader_rebalance_enable: bool = setting(
        BOOLEAN, True, "Give each partition back to its preferred leader once that is in sync."
    )
    leader_imbalance_check_interval_seconds: int = setting(
        long(1), 5, "How often that is done, and how long the broker must have been live."
    )
    balance_enable: bool = setting(
        BOOLEAN, True, "Give a new broker its share of replicas.", own=True, dynamic=Dynamic.CLUSTER
    )
    balance_delay_ms: int = setting(
        long(0),
        5000,
        "How long every broker must have been live before replicas are spread.",
        own=True,
        dynamic=Dynamic.CLUSTER,
    )
    balance_bytes_per_second: int = setting(
        limit(),
        50 * MIB,
        "How fast one broker sends, and takes, old records for moves that the controller chose.",
        own=True,
        dynamic=Dynamic.CLUSTER,
    )
    balance_max_moves: int = setting(
        integer(1),
        100,
        "The most partitions that the controller moves at a time.",
        own=True,
        dynamic=Dynamic.CLUSTER,
    )
    drain: bool = setting(
        BOOLEAN,
        False,
        "Move everything off this broker, so that it can be removed. Never set in the file.",
        own=True,
        dynamic=Dynamic.BROKER,
    )

    peer_subjects: tuple[str, ...] = setting(
        SUBJECTS,
        (),
        "The subjects of other brokers' certificates, where they differ from this broker's own.",
        own=True,
    )
    trust_internal_network: bool = setting(
        BOOLEAN,
        False,
        "Start with a PLAINTEXT internal listener beyond loopback although clients are asked for "
        "more. Whoever reaches that listener can then read and change everything.",
        own=True,
    )
    login_timeout_ms: int = setting(
        integer(1),
        60_000,
        "The time that a client may take over its TLS handshake and login.",
        own=True,
    )
    max_pending_logins: int = setting(
        integer(1), 20_000, "The most connections to one listener that are at that stage.", own=True
    )
    connection_failed_authentication_delay_ms: int = setting(
        integer(0), 100, "How long a failed login waits for its answer."
    )
    authorizer_class_name: str | None = setting(
        optional(one_of(*_AUTHORIZERS)), None, "Enforce ACLs even if no listener authenticates."
    )
    super_users: tuple[str, ...] = setting(
        PRINCIPALS, (), "Those who may do anything, whatever the ACLs say."
    )
    allow_everyone_if_no_acl_found: bool = setting(
        BOOLEAN, False, "Leave a resource that no ACL names open to everyone."
    )
    anonymous_data_access: bool = setting(
        BOOLEAN,
        False,
        "Let clients that have not logged in use topics, groups and transactions, unless an ACL "
        "denies it. They get no power over the cluster, its users or its ACLs.",
        own=True,
    )
    quota_window_num: int = setting(integer(1), 11, "Windows over which a quota is averaged.")
    quota_window_size_seconds: int = setting(integer(1), 1, "The length of each.")
    controller_quota_window_num: int = setting(
        integer(1), 11, "Windows' worth of `controller_mutation_rate` that can be used at once."
    )
    controller_quota_window_size_seconds: int = setting(integer(1), 1, "The length of each.")

    offsets_topic_num_partitions: int = setting(
        integer(1), 50, "Partitions of `__consumer_offsets`, when it is created."
    )
    offsets_topic_replication_factor: int | None = setting(
        optional(short(1)), None, f"Replicas of `__consumer_offsets`. {_UP_TO_THREE}"
    )
    offsets_topic_segment_bytes: int = setting(
        integer(MIB), 100 * MIB, "The `segment.bytes` of `__consumer_offsets`."
    )
    offsets_topic_compression_codec: int = setting(
        integer(0, 4),
        0,
        "The codec of `__consumer_offsets`: 1 is gzip, 2 snappy, 3 lz4 and 4 zstd. At 0, only "
        "batches above 1 MiB are compressed, with zstd.",
    )
    offsets_commit_timeout_ms: int = setting(
        integer(1), 5000, "How long an offset commit waits to be replicated."
    )
    offset_metadata_max_bytes: int = setting(
        integer(0), 4096, "The longest note that a committed offset can carry."
    )
    offsets_retention_check_interval_ms: int = setting(
        long(1),
        10 * MINUTE_MS,
        "How often expired offsets are looked for, and how long a group stays once it has neither "
        "members nor offsets.",
    )
    offsets_retention_minutes: int = setting(
        integer(1),
        7 * 24 * 60,
        "An offset that no member subscribes to is deleted this long after its commit, or after "
        "the group's last member left if that is later.",
    )
    group_coordinator_rebalance_protocols: tuple[str, ...] = setting(
        _GROUP_PROTOCOLS,
        ("classic", "consumer", "streams"),
        "Without `consumer`, that protocol's members get `UNSUPPORTED_VERSION`. There are no "
        "Streams or share groups, whatever is listed.",
    )
    group_initial_rebalance_delay_ms: int = setting(
        integer(0), 3000, "How long an empty group waits for more members before it assigns."
    )
    group_min_session_timeout_ms: int = setting(
        integer(0), 6000, "The shortest session timeout that a member may ask for."
    )
    group_max_session_timeout_ms: int = setting(
        integer(0), 30 * MINUTE_MS, "The longest session timeout that a member may ask for."
    )
    group_max_size: int = setting(integer(1), INT_MAX, "The most members in a classic group.")
    group_consumer_session_timeout_ms: int = setting(
        integer(1), 45_000, "A consumer group's member that is silent for this long is removed."
    )
    group_consumer_heartbeat_interval_ms: int = setting(
        integer(1), 5000, "How often a consumer group's members are told to send a heartbeat."
    )
    group_consumer_assignment_interval_ms: int = setting(
        integer(0), 1000, "The least time from one assignment of a consumer group to the next."
    )
    group_consumer_min_session_timeout_ms: int = setting(
        integer(1), 45_000, "The least `consumer.session.timeout.ms` of a group."
    )
    group_consumer_max_session_timeout_ms: int = setting(integer(1), 60_000, "The greatest.")
    group_consumer_min_heartbeat_interval_ms: int = setting(
        integer(1), 5000, "The least `consumer.heartbeat.interval.ms` of a group."
    )
    group_consumer_max_heartbeat_interval_ms: int = setting(integer(1), 15_000, "The greatest.")
    group_consumer_min_assignment_interval_ms: int = setting(
        integer(0), 0, "The least `consumer.assignment.interval.ms` of a group."
    )
    group_consumer_max_assignment_interval_ms: int = setting(integer(0), 15_000, "The greatest.")
    group_consumer_max_size: int = setting(
        integer(1), INT_MAX, "The most members in a consumer group."
    )
    group_consumer_assignors: tuple[str, ...] = setting(
        only(list_of(_ASSIGNOR, ""), bool, "a list of uniform and range"),
        ("uniform", "range"),
        "The assignors that members may ask for. The first is the default.",
    )
    group_consumer_migration_policy: str = setting(
        any_case("bidirectional", "upgrade", "downgrade", "disabled"),
        "bidirectional",
        "Whether a classic group with members may become a consumer group (upgrade), and back.",
    )

    transaction_state_log_num_partitions: int = setting(
        integer(1), 50, "Partitions of `__transaction_state`, when it is created."
    )
    transaction_state_log_replication_factor: int | None = setting(
        optional(short(1)), None, f"Replicas of `__transaction_state`. {_UP_TO_THREE}"
    )
    transaction_state_log_min_isr: int = setting(
        integer(1), 2, "The `min.insync.replicas` of `__transaction_state`."
    )
    transaction_state_log_segment_bytes: int = setting(
        integer(MIB), 100 * MIB, "The `segment.bytes` of `__transaction_state`."
    )
    transaction_max_timeout_ms: int = setting(
        integer(1), 15 * MINUTE_MS, "The longest transaction timeout that a producer may ask for."
    )
    transaction_abort_timed_out_transaction_cleanup_interval_ms: int = setting(
        integer(1), 1000, "How often open transactions are checked against their timeouts."
    )
    transactional_id_expiration_ms: int = setting(
        integer(1), 7 * DAY_MS, "A transactional id that is unused for this long is forgotten."
    )
    transaction_remove_expired_transaction_cleanup_interval_ms: int = setting(
        integer(1), 60 * MINUTE_MS, "How often unused transactional ids are looked for."
    )

    socket_request_max_bytes: int = setting(
        integer(1), 100 * MIB, "A connection that announces a larger request is closed."
    )
    queued_max_request_bytes: int = setting(
        limit(also_lifted_by=lambda size: size <= 0),
        256 * MIB,
        "Memory for incomplete requests and unsent replies, over all connections. Unset, it is "
        "at most an eighth of the container's memory.",
    )
    # At 0 no request could ever raise it again, and a live setting outlasts a restart.
    max_connections: int = setting(
        integer(1),
        INT_MAX,
        "The most client connections at a time. Memory and open files may allow fewer.",
        dynamic=Dynamic.EITHER,
    )
    connections_max_idle_ms: int = setting(
        limit(also_lifted_by=lambda wait: wait < 0),
        10 * MINUTE_MS,
        "A connection that is idle for this long is closed.",
    )
    fetch_max_bytes: int = setting(
        integer(1024), 55 * MIB, "The most bytes of records in one fetch response."
    )
    max_request_partition_size_limit: int = setting(
        integer(1), 2000, "The most partitions in one page of DescribeTopicPartitions."
    )
    max_incremental_fetch_session_cache_slots: int = setting(
        integer(0), 1000, "The most fetch sessions at a time."
    )

    log_retention_check_interval_ms: int = setting(
        long(1), 5 * MINUTE_MS, "How often retention looks for segments to remove."
    )
    log_cleaner_enable: bool = setting(
        BOOLEAN, True, "With `false`, this broker compacts only the internal topics."
    )
    log_cleaner_backoff_ms: int = setting(
        raised_to(1, long(0)),
        15_000,
        "How often compaction looks for logs that need it.",
        dynamic=Dynamic.EITHER,
    )
    producer_id_expiration_ms: int = setting(
        integer(1), DAY_MS, "A partition forgets a producer that has been silent for this long."
    )
    disk_reserve_bytes: int = setting(
        long(0),
        64 * MIB,
        "Space kept from producers, so that a full cluster can still elect and delete.",
        own=True,
    )
