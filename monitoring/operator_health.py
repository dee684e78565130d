"""The dashboard of the operator. Its variables choose KafkaClusters, wherever it runs itself."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import (
    NONE_IS_WELL,
    ONE_IS_WELL,
    SOME_IS_ODD,
    TIME_LEFT,
    WELL,
    Panel,
    assemble,
    figure,
    graph,
    listing,
    quantile,
    rate,
    variable,
)

CHOSEN = 'resource_namespace=~"$namespace", cluster=~"$cluster"'
RESOURCES = "ottla_operator_resources"
EXPIRY = f"ottla_operator_certificate_expiration_timestamp_seconds{{{CHOSEN}}}"
SUCCESS = f"ottla_operator_last_reconcile_timestamp_seconds{{{CHOSEN}}}"


def dashboard() -> Dashboard:
    variables = [
        variable("namespace", RESOURCES, "resource_namespace", many=True),
        variable(
            "cluster", f'{RESOURCES}{{resource_namespace=~"$namespace"}}', "cluster", many=True
        ),
    ]
    rows = {"Now": _now(), "Resources": _resources(), "Reconciles, of all clusters": _work()}
    return assemble("operator", "Operator", variables, rows)


def _in_state(state: str, by: str = "") -> str:
    return f'sum{f" by ({by}) " if by else ""}({RESOURCES}{{{CHOSEN}, state="{state}"}})'


def _now() -> list[Panel]:
    return [
        figure(
            "Active operators",
            "min(sum by (namespace) (ottla_operator_leader))",
            "One replica of each installation holds its Lease.",
            steps=ONE_IS_WELL,
        ),
        figure("Ready", _in_state("ready"), "Clusters, topics and users."),
        figure(
            "Reconciling", _in_state("reconciling"), "Their status says why.", steps=SOME_IS_ODD
        ),
        figure("Stalled", _in_state("stalled"), "Their spec was refused.", steps=NONE_IS_WELL),
        figure(
            "Longest without a reconcile",
            f"time() - min({SUCCESS})",
            "Every resource is looked at once in each resyncSeconds.",
            "s",
            [*WELL, (330, "orange"), (600, "red")],
        ),
        figure(
            "Certificates expire in",
            f"min({EXPIRY}) - time()",
            "The operator renews its own when a third of their life is left.",
            "s",
            TIME_LEFT,
        ),
    ]


def _resources() -> list[Panel]:
    by, states = (
        "resource_namespace, cluster, kind",
        ("stalled", "reconciling", "suspended", "ready"),
    )
    first = f"bottomk(50, min by ({by}, name, certificate) ({EXPIRY})) - time()"
    return [
        listing(
            "Resources by cluster",
            {state.capitalize(): (_in_state(state, by), "none") for state in states},
        ),
        listing("Certificates that expire first", {"Expires in": (first, "s")}, descending=False),
    ]


def _work() -> list[Panel]:
    def by_kind(metric: str) -> dict[str, str]:
        return {"{{kind}}": f"sum by (kind) ({rate(f'ottla_operator_{metric}_total', '')})"}

    duration = quantile(0.99, "ottla_operator_reconcile_duration_seconds", "kind", "")
    memory = "process_resident_memory_bytes and on (job, instance) ottla_operator_leader"
    states = f"sum by (kind, state) ({RESOURCES}{{{CHOSEN}}})"
    return [
        graph("Reconciles", "ops", by_kind("reconciles")),
        graph("Errors", "ops", by_kind("reconcile_errors"), "The operator's log has each."),
        graph("Duration, p99", "s", {"{{kind}}": duration}),
        graph("Resources", "short", {"{{kind}} {{state}}": states}).span(12),
        graph("Memory", "bytes", {"{{instance}}": memory}).span(12),
    ]
