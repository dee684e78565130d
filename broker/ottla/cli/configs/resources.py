"""The settings of topics, brokers and groups."""

from ottla.cli.actions import require_all
from ottla.cli.configs.flags import Changes, Described, Entity, Which
from ottla.cli.lookups import member_ids
from ottla.cli.output import CommandError, warn
from ottla.cli.settings import check_deletable, warn_of_unmet, warn_of_unmet_for_brokers
from ottla.client.admin import Admin, ConfigResource, unwrap
from ottla.client.admin.configs import Config


async def describe(admin: Admin, entity: Entity, everything: bool) -> list[Described]:
    ((kind, name),) = entity.items()
    if isinstance(name, Which):
        chosen = await _every(admin, kind)
    else:
        chosen = [await _existing(admin, kind, name)]
    outcomes = await admin.describe_configs(chosen)
    require_all(outcomes)
    return [_described(each, unwrap(config), everything) for each, config in outcomes.items()]


async def alter(admin: Admin, entity: Entity, changes: Changes) -> None:
    ((kind, name),) = entity.items()
    assert not isinstance(name, Which)
    resource = await _existing(admin, kind, name, must_run=False)
    check_deletable(kind, (key for key, value in changes.items() if value is None))
    await admin.alter_config(resource, changes)
    added = {key: value for key, value in changes.items() if value is not None}
    if kind == "topic":
        warn_of_unmet(added)
    elif kind == "broker":
        warn_of_unmet_for_brokers(added)


async def _every(admin: Admin, kind: str) -> list[ConfigResource]:
    if kind == "topic":
        return list(map(ConfigResource.topic, await admin.describe_topics()))
    if kind == "group":
        names = {*await admin.list_configured_groups(), *await admin.list_groups()}
        return list(map(ConfigResource.group, sorted(names)))
    cluster = await admin.describe_cluster()
    for broker_id in sorted(cluster.fenced_ids):
        warn(f"leaving out broker {broker_id}: it is down, and only it can tell its settings")
    return [ConfigResource.cluster(), *map(ConfigResource.broker, cluster.brokers)]


async def _existing(
    admin: Admin, kind: str, name: str | None, must_run: bool = True
) -> ConfigResource:
    if name is None:
        return ConfigResource.cluster()
    if kind == "topic":
        return ConfigResource.topic((await admin.describe_topic(name)).name)
    if kind == "group":
        return ConfigResource.group(name)
    cluster = await admin.describe_cluster()
    ids = {str(each): each for each in member_ids(cluster)}
    if name not in ids:
        raise CommandError(f"there is no broker {name!r}, only {', '.join(ids)}")
    if must_run and ids[name] in cluster.fenced_ids:
        raise CommandError(f"broker {name} is down, and only it can tell its settings")
    return ConfigResource.broker(ids[name])


def _described(resource: ConfigResource, config: Config, everything: bool) -> Described:
    shown = {key: each for key, each in config.items() if everything or each.overridden}
    return Described(
        {"broker": None} if resource.kind == "cluster" else {resource.kind: resource.name},
        {key: each.value for key, each in shown.items()},
        {key: each.source for key, each in shown.items()},
        [key for key, each in shown.items() if each.sensitive],
    )
