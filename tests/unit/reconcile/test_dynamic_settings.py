"""Which settings the operator changes on running brokers."""

import asyncio
from dataclasses import replace

from ottla.client.admin import ConfigResource
from ottla.client.security import OPEN
from ottla.config.broker import BROKER_KEYS
from ottla.config.table import Dynamic
from ottla.testing import LocalCluster
from ottla_operator.cluster.ask import describe_quorum
from ottla_operator.cluster.brokers import connect
from ottla_operator.cluster.dynamic import keys_to_note, setting_changes, wanted_settings
from ottla_operator.cluster.observed import Configured
from tests.unit.reconcile.samples import SILENT, cluster, quorum, running

ODDLY_SPELT = {
    "log.cleanup.policy": ["compact", " delete"],
    "log.cleaner.min.cleanable.ratio": ".50",
    "log.retention.hours": -1,
    "log.roll.hours": "+2",
    "unclean.leader.election.enable": "FALSE",
}


def test_only_the_dynamic_settings_that_the_operator_set_are_unset():
    live = {"log.retention.ms": "1", "max.connections": "9", "min.insync.replicas": "2"}
    noted = frozenset({"log.retention.ms", "log.roll.ms"})
    observed = running(quorum=quorum(settings=live), configured=Configured(dynamic_keys=noted))
    spec = cluster(config={"min.insync.replicas": 2, "message.max.bytes": 5e6}).spec
    changes = setting_changes(spec, observed)
    assert changes == {"log.retention.ms": None, "message.max.bytes": "5000000"}
    assert keys_to_note(spec, observed) == {"log.retention.ms", *spec.config}
    assert keys_to_note(spec, replace(observed, quorum=SILENT)) == {*noted, *spec.config}


def test_of_two_spellings_the_one_that_kafka_prefers_is_set():
    config = {"log.retention.hours": 1, "log.retention.ms": 5, "log.roll.hours": 1}
    wanted = wanted_settings(cluster(config=config).spec)
    assert wanted == {"log.retention.ms": "5", "log.roll.ms": "3600000"}


def test_every_dynamic_setting_reads_back_as_it_was_set():
    """A setting that a real broker spelt otherwise would be sent again for ever."""
    defaults = {
        row.spellings[0].key: row.kind.format(row.default)
        for row in BROKER_KEYS.values()
        if Dynamic.CLUSTER in row.dynamic and row.default is not None
    }

    async def left_to_change(admin, spec):
        return setting_changes(spec, running(quorum=await describe_quorum(admin, replicas=1)))

    async def check(address):
        async with connect([address], OPEN, 60_000) as admin:
            for spec in (cluster(config=defaults).spec, cluster(config=ODDLY_SPELT).spec):
                changes = await left_to_change(admin, spec)
                assert changes
                await admin.alter_config(ConfigResource.cluster(), changes)
                async with asyncio.timeout(60):
                    while await left_to_change(admin, spec):
                        await asyncio.sleep(0.05)

    with LocalCluster(1) as local:
        asyncio.run(check(local.brokers[0].address))
