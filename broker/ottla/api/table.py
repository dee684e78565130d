"""Every API that Ottla serves. Dispatch and ApiVersions both follow from this table."""

from ottla.api import (
    alter_configs,
    backlogs,
    configs,
    consumer_groups,
    delete_records,
    fetch,
    group_deletion,
    group_listing,
    groups,
    log_dirs,
    logins,
    offsets,
    partitions,
    positions,
    producers,
    versions,
)
from ottla.api.acls import Acls
from ottla.api.auto_create import AutoCreator
from ottla.api.brokers import Brokers
from ottla.api.cluster import Cluster
from ottla.api.forwarding import Forwarder
from ottla.api.lookup import Lookup
from ottla.api.produce import Produce
from ottla.api.quotas import ClientQuotas
from ottla.api.reassignments import Reassignments
from ottla.api.route import DirectRoute, Route
from ottla.api.topics import Topics
from ottla.api.transaction_admin import TransactionAdmin
from ottla.api.transactions import Transactions
from ottla.api.users import Users
from ottla.groups.shard import GroupShard
from ottla.host import Host
from ottla.host.tasks import Tasks
from ottla.host.ticker import Ticker
from ottla.metadata.channel import ControllerChannel
from ottla.metadata.settings import LiveSettings
from ottla.runtime.shards import Shards
from ottla.transactions.service import TransactionService

RouteTable = dict[int, Route | DirectRoute]


def route_table(
    settings: LiveSettings,
    host: Host,
    tasks: Tasks,
    ticker: Ticker,
    cluster_id: str,
    lookup: Lookup,
    channel: ControllerChannel,
    group_shards: Shards[GroupShard],
    transactions: TransactionService,
) -> RouteTable:
    config, view, forwarder = settings.current, lookup.view, Forwarder(host, channel)
    creator = AutoCreator(config, host, tasks, view, channel)
    routes: list[Route | DirectRoute] = [
        Produce(lookup, host.clock, ticker, tasks, transactions.gate, channel).route(),
        fetch.Fetch(config, host, lookup).route(),
        *positions.routes(lookup),
        backlogs.route(host, lookup),
        delete_records.route(lookup, channel),
        *producers.routes(config, lookup, transactions),
        *Transactions(lookup, transactions.shards, creator).routes(),
        *TransactionAdmin(host.clock, lookup, transactions).routes(),
        *Cluster(config, cluster_id, view, channel, creator).routes(),
        *groups.routes(group_shards),
        *consumer_groups.routes(config, group_shards),
        *group_listing.routes(group_shards),
        *group_deletion.routes(group_shards, view),
        *offsets.routes(group_shards, view, transactions.admit_offsets),
        *Topics(settings, host, lookup, forwarder).routes(),
        partitions.route(config, lookup),
        log_dirs.route(config, host.disk, lookup),
        *configs.routes(settings, view),
        *alter_configs.routes(forwarder),
        *Reassignments(view, forwarder).routes(),
        *Brokers(config, view, forwarder).routes(),
        *logins.routes(),
        *Acls(config.enforces_acls, view, forwarder).routes(),
        *Users(view, forwarder).routes(),
        *ClientQuotas(view, forwarder).routes(),
    ]
    routes.append(versions.route(routes, cluster_id, config.node_id))
    return {route.request_type.API_KEY: route for route in routes}
