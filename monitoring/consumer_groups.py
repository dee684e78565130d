"""The dashboard of consumer groups and their lag."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import (
    CLUSTER,
    CONSUMER_LAG,
    MOST_ROWS,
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

GROUPS = f'{CLUSTER}, consumergroup=~"$group"'
CHOSEN = f'{GROUPS}, topic=~"$topic"'
GROUP, PAIR = "{{consumergroup}}", "{{consumergroup}} on {{topic}}"
MEMBERS = f"max by (consumergroup) (kafka_consumergroup_members{{{GROUPS}}})"
SECONDS = f"ottla_consumergroup_lag_seconds{{{CHOSEN}}}"
RECORDS = f"max by (consumergroup, topic) (kafka_consumergroup_lag_sum{{{CHOSEN}}})"
DELETED = f"max by (consumergroup, topic) (ottla_consumergroup_deleted_unread_records{{{CHOSEN}}})"


def dashboard() -> Dashboard:
    variables = [
        *cluster_variables(),
        variable("group", f"kafka_consumergroup_members{{{CLUSTER}}}", "consumergroup", many=True),
        variable(
            "topic", f"kafka_consumergroup_current_offset_sum{{{GROUPS}}}", "topic", many=True
        ),
    ]
    rows = {"Now": _now(), "Lag": _lag(), "Members": _members(), "Partitions": _partitions()}
    return assemble("groups", "Consumer groups", variables, rows)


def _now() -> list[Panel]:
    state = f"ottla_consumergroup_state{{{GROUPS}"
    return [
        figure(
            "Worst lag",
            f"max({SECONDS})",
            "The age of the oldest record that a group has yet to commit.",
            "s",
            CONSUMER_LAG,
        ),
        figure("Records behind", f"sum({RECORDS})", "Of all chosen groups.", "short"),
        figure("Groups", f"count({MEMBERS})", "With members or without."),
        figure("Without members", f"sum({MEMBERS} == bool 0)", "Or that assign by themselves."),
        figure(
            "Rebalancing",
            f'sum({state}, state!~"Stable|Empty"}}) or 0 * sum({state}}})',
            "Groups whose partitions are changing hands.",
            steps=SOME_IS_ODD,
        ),
        figure(
            "Lags not shown",
            f"sum(ottla_consumergroup_unknown_lags{{{CLUSTER}}}) + "
            f'sum(ottla_metrics_omitted{{{CLUSTER}, setting=~".*group.*"}})',
            "No leader answered, or ottla.metrics.max.* leaves them out.",
            steps=SOME_IS_ODD,
        ),
    ]


def _lag() -> list[Panel]:
    committed = f"deriv(kafka_consumergroup_current_offset{{{CHOSEN}}}[$__rate_interval])"
    written = rate(
        "kafka_server_brokertopicmetrics_messagesin_total", f'{CLUSTER}, topic=~"$topic"'
    )
    each_once = f"max by (consumergroup, topic, partition) (clamp_min({committed}, 0))"
    return [
        graph(
            "Lag in time",
            "s",
            {PAIR: top(f"max by (consumergroup, topic) ({SECONDS})")},
            "By the records' timestamps, in the partition that is furthest behind.",
        ).span(12),
        graph(
            "Lag in records",
            "short",
            {PAIR: top(RECORDS)},
            "What can still be read, also in partitions where the group has not committed.",
        ).span(12),
        graph(
            "Deleted unread",
            "short",
            {PAIR: top(DELETED)},
            "Records that retention or DeleteRecords removed before the group committed them.",
        ).span(12),
        graph(
            "Committed and written",
            "cps",
            {
                PAIR: top(f"sum by (consumergroup, topic) ({each_once})"),
                "written to {{topic}}": top(f"sum by (topic) ({written}) and on (topic) {RECORDS}"),
            },
            "Lag grows while a group commits less than is written.",
        ).span(12),
    ]


def _members() -> list[Panel]:
    rebalances = rate("ottla_consumergroup_rebalances_total", GROUPS)
    states = f"sum by (state) (ottla_consumergroup_state{{{GROUPS}}})"
    return [
        graph("Members", "short", {GROUP: top(MEMBERS)}),
        graph(
            "Rebalances a minute",
            "short",
            {GROUP: top(f"60 * max by (consumergroup) ({rebalances})")},
            "The coordinator's log says why it removed a member.",
        ),
        graph("Groups by state", "short", {"{{state}}": states}),
    ]


def _partitions() -> list[Panel]:
    def each(series: str) -> str:
        return f"max by (consumergroup, topic, partition) ({series})"

    records = each(f"kafka_consumergroup_lag{{{CHOSEN}}}")
    worst = f"topk({MOST_ROWS}, {records})"
    offsets = each(f"kafka_consumergroup_current_offset{{{CHOSEN}}}")
    columns = {
        "Records behind": (worst, "none"),
        "Time behind": (f"{each(SECONDS)} and {worst}", "s"),
        "Committed offset": (f"{offsets} and {worst}", "none"),
    }
    return [listing("Lag by partition", columns, f"The {MOST_ROWS} that are furthest behind.")]
