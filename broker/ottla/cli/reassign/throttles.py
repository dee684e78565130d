"""Throttling moves with Kafka's settings, so that its tools see and lift the same throttle."""

from collections.abc import Collection, Mapping

from ottla.cli.actions import require_all
from ottla.cli.lookups import member_ids
from ottla.client.admin import Admin, ConfigResource
from ottla.protocol.errors import ApiError

_RATES = ("leader.replication.throttled.rate", "follower.replication.throttled.rate")
_LISTS = ("leader.replication.throttled.replicas", "follower.replication.throttled.replicas")


async def set_throttle(admin: Admin, topics: Collection[str], bytes_per_second: int) -> None:
    # Every replica, since the controller may choose the new ones. Those in sync are never held up.
    changes = {ConfigResource.topic(name): dict.fromkeys(_LISTS, "*") for name in topics}
    if changes:
        rates = dict.fromkeys(_RATES, str(bytes_per_second))
        await _alter(admin, dict.fromkeys(await _brokers(admin), rates) | changes)


async def lift_throttle(admin: Admin, topics: Collection[str]) -> bool:
    """From those that no longer move. One left behind would slow their next recovery."""
    moving = {each.topic for each in await admin.list_reassignments()}
    everything = map(ConfigResource.topic, await admin.describe_topics())
    throttled = {
        resource.name
        for resource, config in (await admin.describe_configs(everything, _LISTS)).items()
        if not isinstance(config, ApiError) and any(each.overridden for each in config.values())
    }
    if not (done := throttled.intersection(topics) - moving):
        return False
    resources = dict.fromkeys(map(ConfigResource.topic, sorted(done)), _LISTS)
    if done == throttled:
        resources |= dict.fromkeys(await _brokers(admin), _RATES)
    await _alter(admin, {resource: dict.fromkeys(keys) for resource, keys in resources.items()})
    return True


async def _brokers(admin: Admin) -> list[ConfigResource]:
    return [ConfigResource.broker(each) for each in member_ids(await admin.describe_cluster())]


async def _alter(admin: Admin, changes: Mapping[ConfigResource, Mapping[str, str | None]]) -> None:
    require_all(await admin.alter_configs(changes), lambda each: f"the throttle of {each}")
