"""Against a real broker: a setting that it spelt otherwise would be sent again for ever."""

import asyncio

from ottla.client.admin import ConfigResource
from ottla.client.security import OPEN
from ottla.config.broker import BROKER_KEYS
from ottla.config.table import Dynamic
from ottla.host.network import Address
from ottla.testing import LocalCluster
from ottla_operator.cluster.ask import describe_quorum
from ottla_operator.cluster.brokers import connect
from ottla_operator.cluster.dynamic import setting_changes
from tests.unit.reconcile.samples import cluster, running

ODDLY_SPELT = {
    "log.cleanup.policy": ["compact", " delete"],
    "log.cleaner.min.cleanable.ratio": ".50",
    "log.retention.hours": -1,
    "log.roll.hours": "+2",
    "unclean.leader.election.enable": "FALSE",
}


def test_every_dynamic_setting_reads_back_as_it_was_set():
    defaults = {
        row.spellings[0].key: row.kind.format(row.default)
        for row in BROKER_KEYS.values()
        if Dynamic.CLUSTER in row.dynamic and row.default is not None
    }

    async def left_to_change(admin, spec):
        return setting_changes(spec, running(quorum=await describe_quorum(admin, replicas=1)))

    async def check(port):
        async with connect([Address("127.0.0.1", port)], OPEN, 60_000) as admin:
            for spec in (cluster(config=defaults).spec, cluster(config=ODDLY_SPELT).spec):
                changes = await left_to_change(admin, spec)
                assert changes
                await admin.alter_config(ConfigResource.cluster(), changes)
                async with asyncio.timeout(60):
                    while await left_to_change(admin, spec):
                        await asyncio.sleep(0.05)

    with LocalCluster(1) as local:
        asyncio.run(check(int(local.bootstrap.rpartition(":")[2])))
