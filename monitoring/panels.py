"""The few kinds of panel and variable that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | timeseries.Panel | table.Panel
Steps = Sequence[tuple[float | None, str]]  # From which value on, and the colour.

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "ottla"
# `ottla_io_cluster` is what Prometheus makes of the pods' label `ottla.io/cluster`.
CLUSTER = 'namespace="$namespace", ottla_io_cluster="$cluster"'
MOST_LINES = 20
MOST_ROWS = 200
_DAY_S = 86_400

# Grafana gives a figure without data the first colour, and "unknown" must not look well.
PLAIN: Steps = [(None, "text")]
WELL: Steps = [*PLAIN, (0, "green")]
NONE_IS_WELL: Steps = [*WELL, (1, "red")]
SOME_IS_ODD: Steps = [*WELL, (1, "orange")]
CONSUMER_LAG: Steps = [*WELL, (60, "orange"), (300, "red")]
TIME_LEFT: Steps = [
    *PLAIN,
    (-36_500 * _DAY_S, "red"),
    (7 * _DAY_S, "orange"),
    (14 * _DAY_S, "green"),
]
ONE_IS_WELL: Steps = [(None, "red"), (1, "green"), (2, "red")]


def rate(metric: str, matchers: str = CLUSTER) -> str:
    return f"rate({metric}{{{matchers}}}[$__rate_interval])"


def quantile(share: float, metric: str, by: str, matchers: str = CLUSTER) -> str:
    return f"histogram_quantile({share}, sum by ({by}, le) ({rate(f'{metric}_bucket', matchers)}))"


def top(query: str) -> str:
    """A line for each of thousands of topics would show nothing."""
    return f"topk({MOST_LINES}, {query})"


def figure(title: str, query: str, help: str, unit: str = "none", steps: Steps = PLAIN) -> Panel:
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return (
        stat.Panel()
        .title(title)
        .description(help)
        .unit(unit)
        .no_value("unknown")
        .with_target(_target(query, 0).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(thresholds.steps([models.Threshold(*step) for step in steps]))
        .color_mode(options.BigValueColorMode.VALUE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .span(4)
        .height(3)
    )


def graph(title: str, unit: str, queries: Mapping[str, str], help: str = "") -> Panel:
    """`queries` has the legend of each."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(options.TooltipDisplayMode.MULTI)
        .sort(options.SortOrder.DESCENDING)
    )
    panel = timeseries.Panel().title(title).description(help).unit(unit).min(0)
    for number, (name, query) in enumerate(queries.items()):
        panel.with_target(_target(query, number).range().legend_format(name))
    return panel.legend(legend).tooltip(tooltip).span(8).height(7)


def listing(
    title: str, columns: Mapping[str, tuple[str, str]], help: str = "", *, descending: bool = True
) -> Panel:
    """`columns` has the query and the unit of each. Rows are sorted by the first."""
    panel = table.Panel().title(title).description(help).span(24).height(8)
    names = {}
    for number, (name, (query, unit)) in enumerate(columns.items()):
        panel.with_target(_target(query, number).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(name, [models.DynamicConfigValue("unit", unit)])
        # Grafana tells values apart by their query only when there are several.
        names[f"Value #{ascii_uppercase[number]}" if len(columns) > 1 else "Value"] = name
    organize = {"excludeByName": {"Time": True}, "renameByName": names}
    order = common.TableSortByFieldState().display_name(next(iter(columns))).desc(descending)
    return (
        panel.with_transformation(models.DataTransformerConfig("merge", options={}))
        .with_transformation(models.DataTransformerConfig("organize", options=organize))
        .sort_by([order])
    )


def variable(name: str, series: str, label: str, many: bool = False) -> dashboard.QueryVariable:
    built = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    if many:
        everything = models.VariableOption(True, "All", "$__all")
        built.multi(True).include_all(True).all_value(".*").current(everything)
    return built


def cluster_variables() -> list[dashboard.QueryVariable]:
    return [
        variable("namespace", "ottla_ready", "namespace"),
        variable("cluster", 'ottla_ready{namespace="$namespace"}', "ottla_io_cluster"),
    ]


def assemble(
    name: str,
    title: str,
    variables: Sequence[dashboard.QueryVariable],
    rows: Mapping[str, Sequence[Panel]],
) -> models.Dashboard:
    others = (
        dashboard.DashboardLink("Ottla")
        .type(models.DashboardLinkType.DASHBOARDS)
        .tags([TAG])
        .include_vars(True)
        .keep_time(True)
    )
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    built = (
        dashboard.Dashboard(f"Ottla / {title}")
        .uid(f"ottla-{name}")
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .variables([source, *variables])
    )
    last_id = 0
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading).id(last_id := last_id + 1))
        for panel in panels:
            built.with_panel(panel.datasource(SOURCE).id(last_id := last_id + 1))
    return built.build()


def _target(query: str, number: int) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(query).ref_id(ascii_uppercase[number])
