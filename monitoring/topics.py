"""The dashboard of topics and their partitions."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import (
    CLUSTER,
    MOST_ROWS,
    NONE_IS_WELL,
    SOME_IS_ODD,
    Panel,
    assemble,
    cluster_variables,
    figure,
    graph,
    listing,
    rate,
    top,
    variable,
)

CHOSEN = f'{CLUSTER}, topic=~"$topic"'
TOPIC = "{{topic}}"
TRAFFIC = "kafka_server_brokertopicmetrics"
PARTITION = "kafka_topic_partition"


def dashboard() -> Dashboard:
    topic = variable("topic", f"{TRAFFIC}_bytesin_total{{{CLUSTER}}}", "topic", many=True)
    rows = {"Now": _now(), "Traffic": _traffic(), "Storage": _storage(), "Partitions": _detail()}
    return assemble("topics", "Topics", [*cluster_variables(), topic], rows)


def _each(metric: str) -> str:
    """While leadership moves, two brokers report a partition for a moment."""
    return f"max by (topic, partition) ({metric}{{{CHOSEN}}})"


def _by_topic(name: str) -> dict[str, str]:
    return {TOPIC: top(f"sum by (topic) ({rate(f'{TRAFFIC}_{name}_total', CHOSEN)})")}


def _now() -> list[Panel]:
    leaders = _each(f"{PARTITION}_leader")
    return [
        figure("Partitions", f"count({leaders})", "Of the chosen topics."),
        figure("Offline", f"sum({leaders} < bool 0)", "Without a leader.", steps=NONE_IS_WELL),
        figure(
            "Below minimum ISR",
            f"sum({_each('kafka_cluster_partition_underminisr')})",
            "They refuse acks=all.",
            steps=NONE_IS_WELL,
        ),
        figure(
            "Under-replicated",
            f"sum({_each(f'{PARTITION}_under_replicated_partition')})",
            "A replica is out of sync.",
            steps=SOME_IS_ODD,
        ),
        figure(
            "Not on their preferred leader",
            f"sum(1 - {_each(f'{PARTITION}_leader_is_preferred')})",
            "The controller gives leadership back once that replica is in sync.",
        ),
        figure("Size", f"sum(kafka_log_log_size{{{CHOSEN}}})", "Of all replicas.", "bytes"),
    ]


def _traffic() -> list[Panel]:
    failed = "Each partition of a request counts. Changes of leader cause some."
    return [
        graph("Bytes in", "Bps", _by_topic("bytesin"), "As sent, after compression."),
        graph("Bytes out", "Bps", _by_topic("bytesout"), "To consumers, not to followers."),
        graph("Records in", "cps", _by_topic("messagesin")),
        graph("Writes", "cps", _by_topic("totalproducerequests")),
        graph("Failed writes", "cps", _by_topic("failedproducerequests"), failed),
        graph("Failed reads", "cps", _by_topic("failedfetchrequests"), failed),
    ]


def _storage() -> list[Panel]:
    held = f"max by (topic) (ottla_partition_held_back_seconds{{{CHOSEN}}})"
    return [
        graph(
            "Size of all replicas",
            "bytes",
            {TOPIC: top(f"sum by (topic) (kafka_log_log_size{{{CHOSEN}}})")},
        ),
        graph(
            "Compaction backlog",
            "bytes",
            {TOPIC: top(f"sum by (topic) (ottla_compaction_backlog_bytes{{{CHOSEN}}})")},
            "Compaction starts once this is min.cleanable.dirty.ratio of a log.",
        ),
        graph(
            "Held back by a transaction",
            "s",
            {TOPIC: top(held)},
            "How long read_committed consumers have waited. Empty while none has to.",
        ),
    ]


def _detail() -> list[Panel]:
    missing = f"{_each(f'{PARTITION}_replicas')} - {_each(f'{PARTITION}_in_sync_replica')}"
    worst = f"topk({MOST_ROWS}, {missing})"
    columns = {
        "Leader": (f"{PARTITION}_leader", "none"),
        "In sync": (f"{PARTITION}_in_sync_replica", "none"),
        "First offset": (f"{PARTITION}_oldest_offset", "none"),
        "High watermark": (f"{PARTITION}_current_offset", "none"),
        "Size": ("kafka_log_log_size", "bytes"),
    }
    return [
        listing(
            "Partitions",
            {"Out of sync": (worst, "none")}
            | {
                name: (f"{_each(metric)} and {worst}", unit)
                for name, (metric, unit) in columns.items()
            },
            f"The {MOST_ROWS} with the most replicas out of sync.",
        )
    ]
