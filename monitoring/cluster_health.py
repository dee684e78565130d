"""The dashboard to open when paged: what is wrong, and under it on which broker and why."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import (
    CLUSTER,
    CONSUMER_LAG,
    NONE_IS_WELL,
    ONE_IS_WELL,
    SOME_IS_ODD,
    TIME_LEFT,
    WELL,
    Panel,
    assemble,
    cluster_variables,
    figure,
    graph,
    listing,
    quantile,
    rate,
)

BROKER = "{{instance}}"
UTILIZATION = f"sum by (instance) ({rate('ottla_event_loop_busy_seconds_total')})"
DISK_USED = f"1 - ottla_disk_free_bytes{{{CLUSTER}}} / ottla_disk_size_bytes{{{CLUSTER}}}"
ERRORS = rate("ottla_request_errors_total")
REQUESTS = "ottla_request_duration_seconds"


def dashboard() -> Dashboard:
    rows = {
        "Now": _now(),
        "Causes": _causes(),
        "Traffic": _traffic(),
        "Replication and quorum": _replication(),
        "Clients": _clients(),
        "Brokers": _brokers(),
    }
    return assemble("cluster", "Cluster health", cluster_variables(), rows)


def _sum(metric: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}({metric}{{{CLUSTER}}})"


def _by_broker(metric: str) -> str:
    return f"sum by (instance) ({rate(metric)})"


def _now() -> list[Panel]:
    return [
        figure(
            "Brokers down",
            f"sum(1 - max by (broker) (ottla_broker_live{{{CLUSTER}}}))",
            "Members that are stopped or fenced. Unknown without a controller.",
            steps=NONE_IS_WELL,
        ),
        figure(
            "Controllers",
            _sum("kafka_controller_kafkacontroller_activecontrollercount"),
            "With none, no leader is elected and no topic changes.",
            steps=ONE_IS_WELL,
        ),
        figure(
            "Offline partitions",
            _sum("kafka_controller_kafkacontroller_offlinepartitionscount"),
            "They can be neither written nor read.",
            steps=NONE_IS_WELL,
        ),
        figure(
            "Below minimum ISR",
            _sum("kafka_server_replicamanager_underminisrpartitioncount"),
            "Partitions that refuse acks=all.",
            steps=NONE_IS_WELL,
        ),
        figure(
            "Under-replicated",
            _sum("kafka_server_replicamanager_underreplicatedpartitions"),
            "Partitions with a replica out of sync.",
            steps=SOME_IS_ODD,
        ),
        figure(
            "Damaged replicas",
            _sum("ottla_damaged_replicas"),
            "The broker's log names the file.",
            steps=NONE_IS_WELL,
        ),
        figure(
            "Busiest broker",
            f"max({UTILIZATION})",
            "The share of the time for which its event loop had work.",
            "percentunit",
            [*WELL, (0.7, "orange"), (0.9, "red")],
        ),
        figure(
            "Fullest disk",
            f"max({DISK_USED})",
            "A full disk refuses records.",
            "percentunit",
            [*WELL, (0.75, "orange"), (0.85, "red")],
        ),
        figure(
            "Errors",
            f"sum({ERRORS}) or 0 * sum({rate(f'{REQUESTS}_count')})",
            "Replies with an error. Some are part of every rebalance and change of leader.",
            "reqps",
        ),
        figure(
            "Worst consumer lag",
            f"max(ottla_consumergroup_lag_seconds{{{CLUSTER}}})",
            "The age of the oldest record that a group has yet to commit.",
            "s",
            CONSUMER_LAG,
        ),
        figure(
            "Oldest transaction",
            f"max(ottla_oldest_transaction_age_seconds{{{CLUSTER}}})",
            "Consumers with read_committed wait for it.",
            "s",
            [*WELL, (60, "orange"), (600, "red")],
        ),
        figure(
            "Certificates expire in",
            f"min(ottla_certificate_expiration_timestamp_seconds{{{CLUSTER}}}) - time()",
            "The first of those that the brokers have loaded. Unknown without TLS.",
            "s",
            TIME_LEFT,
        ),
    ]


def _causes() -> list[Panel]:
    lag = "ottla_event_loop_lag_seconds"
    return [
        graph(
            "Live brokers",
            "none",
            {"broker {{broker}}": f"max by (broker) (ottla_broker_live{{{CLUSTER}}})"},
            "1 while the controller counts the broker as live.",
        ),
        graph(
            "Event loop utilization",
            "percentunit",
            {BROKER: UTILIZATION},
            "A broker uses one core, and is saturated near 100%.",
        ),
        graph("Errors by API", "reqps", {"{{api}} {{error}}": f"sum by (api, error) ({ERRORS})"}),
        graph(
            "Sync latency, p99",
            "s",
            {BROKER: quantile(0.99, "ottla_sync_duration_seconds", "instance")},
            "One slow disk delays acks=all in every partition that it has a replica of.",
        ),
        graph(
            "Event loop lag, p99",
            "s",
            {BROKER: quantile(0.99, lag, "instance")},
            "High with low utilization: the broker waits for reads from its disk.",
        ),
        graph("Disk used", "percentunit", {BROKER: f"max by (instance) ({DISK_USED})"}),
    ]


def _traffic() -> list[Panel]:
    topics = "kafka_server_brokertopicmetrics"
    # These wait for records or for members, for as long as the client likes.
    prompt = f'{CLUSTER}, api!~"Fetch|JoinGroup|SyncGroup"'
    return [
        graph("Bytes in", "Bps", {BROKER: _by_broker(f"{topics}_bytesin_total")}),
        graph("Bytes out", "Bps", {BROKER: _by_broker(f"{topics}_bytesout_total")}),
        graph("Records in", "cps", {BROKER: _by_broker(f"{topics}_messagesin_total")}),
        graph("Requests", "reqps", {"{{api}}": f"sum by (api) ({rate(f'{REQUESTS}_count')})"}),
        graph(
            "Produce latency",
            "s",
            {
                f"p{round(share * 100)} {BROKER}": quantile(
                    share, REQUESTS, "instance", f'{CLUSTER}, api="Produce"'
                )
                for share in (0.5, 0.99)
            },
        ),
        graph(
            "Latency by API, p99",
            "s",
            {"{{api}}": quantile(0.99, REQUESTS, "api", prompt)},
            "Without Fetch, JoinGroup and SyncGroup, which wait on purpose.",
        ),
    ]


def _replication() -> list[Panel]:
    manager = "kafka_server_replicamanager"
    unclean = "kafka_controller_controllerstats_uncleanleaderelections_total"
    return [
        graph(
            "Replication latency, p99",
            "s",
            {BROKER: quantile(0.99, "ottla_replication_duration_seconds", "instance")},
            "From a leader's append until every in-sync replica has synced it.",
        ),
        graph(
            "Records that followers lack",
            "short",
            {"broker {{follower}}": _sum("ottla_follower_lag_records", "follower")},
        ),
        graph("Bytes copied", "Bps", {BROKER: _by_broker("ottla_replicated_bytes_total")}),
        graph(
            "Leaders and replicas",
            "short",
            {
                f"leaders {BROKER}": _sum(f"{manager}_leadercount", "instance"),
                f"replicas {BROKER}": _sum(f"{manager}_partitioncount", "instance"),
            },
        ),
        graph(
            "Partitions",
            "short",
            {
                "under-replicated": _sum(f"{manager}_underreplicatedpartitions"),
                "offline": _sum("kafka_controller_kafkacontroller_offlinepartitionscount"),
                "moving": _sum("ottla_moving_partitions"),
                "ISR changes a minute": f"60 * sum({rate('ottla_isr_changes_total')})",
                "unclean elections a minute": f"60 * sum({rate(unclean)})",
            },
        ),
        graph(
            "Quorum",
            "short",
            {
                "voters": f"max(ottla_quorum_voters{{{CLUSTER}}})",
                "caught up": f"max(ottla_quorum_voters_caught_up{{{CLUSTER}}})",
                "elections": "max(changes("
                f"kafka_server_raftmetrics_current_epoch{{{CLUSTER}}}[$__rate_interval]))",
            },
        ),
    ]


def _clients() -> list[Panel]:
    connections = "kafka_server_socket_server_metrics_connection_count"
    logins, throttling = rate("ottla_failed_logins_total"), rate("ottla_throttle_seconds_total")
    return [
        graph("Connections", "short", {"{{listener}}": _sum(connections, "listener")}),
        graph("Failed logins", "cps", {"{{listener}}": f"sum by (listener) ({logins})"}),
        graph(
            "Throttling",
            "short",
            {"{{quota}}": f"sum by (quota) ({throttling})"},
            "Seconds of pause that clients were told to take, each second.",
        ),
    ]


def _brokers() -> list[Panel]:
    waiting = rate("ottla_event_loop_busy_seconds_total")
    return [
        graph(
            "Event loop time",
            "percentunit",
            {f"{{{{state}}}} {BROKER}": f"sum by (instance, state) ({waiting})"},
            "Waiting for CPU comes from a CPU limit or a crowded node.",
        ),
        graph("Memory", "bytes", {BROKER: _sum("process_resident_memory_bytes", "instance")}),
        graph("Open transactions", "short", {BROKER: _sum("ottla_open_transactions", "instance")}),
        listing(
            "Brokers",
            {
                name: (
                    f"{_sum(metric, 'instance')} * on (instance) group_left (id, address) "
                    f"kafka_broker_info{{{CLUSTER}}}",
                    unit,
                )
                for name, metric, unit in (
                    ("Leaders", "kafka_server_replicamanager_leadercount", "none"),
                    ("Ready", "ottla_ready", "bool_yes_no"),
                    (
                        "Controller",
                        "kafka_controller_kafkacontroller_activecontrollercount",
                        "bool_yes_no",
                    ),
                    ("Free disk", "ottla_disk_free_bytes", "bytes"),
                )
            },
        ),
    ]
