"""`ottla status`."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from ottla.cli.actions import Index, whole
from ottla.cli.lookups import member_ids, partitions_of, standing_of
from ottla.cli.output import CommandError, count, say
from ottla.cli.tables import print_json, print_table, report
from ottla.cli.target import DEFAULT_TARGET, Target
from ottla.client.admin import Admin, ClusterInfo, Partition, QuorumInfo
from ottla.config.kinds import INT_MAX
from ottla.protocol.describe_brokers import DescribeBrokersResponse, DescribedBroker

_NAMED_IN_A_LINE = 5
_HEADINGS = (
    *("Broker", "Address", "Rack", "State", "Quorum", "Behind"),
    *("Leaders", "Replicas", "Out of sync", "May stop"),
)


def status(
    *,
    may_stop: Index = None,
    timeout_ms: Annotated[int, Parameter(show_default=True), whole(1, INT_MAX)] = 10_000,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Show the brokers, their quorum, and whether each may stop now.

    Args:
        may_stop: Succeed only if this broker may stop now.
        timeout_ms: How long to wait for the controller.
        as_json: Print JSON, for scripts.
    """

    async def show(admin: Admin) -> None:
        cluster = await admin.describe_cluster()
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                standings = await admin.describe_brokers()
                quorum = await admin.describe_quorum()
        except TimeoutError:
            ids = member_ids(cluster)
            raise CommandError(
                f"no controller answered within {timeout_ms / 1000:g} s: it takes a majority of "
                f"the voters, so check that brokers {', '.join(map(str, ids))} run"
            ) from None
        if may_stop is not None:
            _judge(standing_of(standings, may_stop), as_json)
            return
        topics = (await admin.describe_topics()).values()
        partitions = partitions_of(topics)
        summary = {
            "cluster_id": cluster.cluster_id,
            "controller": standings.controller_id,
            "quorum": {
                "epoch": quorum.epoch,
                "committed": quorum.high_watermark,
                "voters": sorted(quorum.voters),
            },
            "topics": len(topics),
            "partitions": len(partitions),
            "moving_partitions": standings.moving_partitions,
            "leaderless_partitions": [
                each._asdict() for each, info in partitions.items() if info.leader is None
            ],
            "brokers": [
                _details(each, cluster, quorum)
                for each in sorted(standings.brokers, key=lambda each: each.broker_id)
            ],
        }
        if as_json:
            print_json(summary)
        else:
            _print(summary, standings)

    target.resolve().run(show)


def _judge(broker: DescribedBroker, as_json: bool) -> None:
    lines = [f"Broker {broker.broker_id} may stop.", *_exposure(broker)] if broker.may_stop else []
    report(as_json, msgspec.to_builtins(broker), *lines)
    if not broker.may_stop:
        raise CommandError(f"broker {_objection(broker)}")


def _details(broker: DescribedBroker, cluster: ClusterInfo, quorum: QuorumInfo) -> dict[str, Any]:
    listed = cluster.brokers.get(broker.broker_id)
    end = (quorum.observers | quorum.voters).get(broker.broker_id, -1)
    return {
        **msgspec.to_builtins(broker),
        "address": listed and str(listed.address),
        "metadata_lag": max(quorum.high_watermark - end, 0) if end >= 0 else None,
    }


def _print(summary: dict[str, Any], standings: DescribeBrokersResponse) -> None:
    quorum, leaderless = summary["quorum"], summary["leaderless_partitions"]
    say(f"Cluster {summary['cluster_id']}")
    say(
        f"Broker {summary['controller']} is the controller, in epoch {quorum['epoch']}, "
        f"among {count(len(quorum['voters']), 'voter')}."
    )
    say(
        f"{count(summary['topics'], 'topic')}, {count(summary['partitions'], 'partition')}: "
        f"{summary['moving_partitions']} moving, {len(leaderless)} without a leader."
    )
    say()
    print_table(_HEADINGS, (_row(each, summary["controller"]) for each in summary["brokers"]))
    notes = (
        [f"Without a leader: {_some(Partition(**p) for p in leaderless)}."] if leaderless else []
    )
    notes += [
        f"The disk of broker {each.broker_id} is {each.disk_fault}, so other brokers take over "
        "what they can."
        for each in standings.brokers
        if each.disk_fault
    ]
    notes += [f"Broker {_objection(each)}." for each in standings.brokers if not each.may_stop]
    notes += [line for each in standings.brokers for line in _exposure(each)]
    for line in ["", *notes] if notes else ():
        say(line)


def _row(broker: dict[str, Any], controller_id: int) -> list[object]:
    phase = next((each for each in ("drained", "draining", "filling") if broker[each]), None)
    fault = broker["disk_fault"] and f"disk {broker['disk_fault']}"
    role = "voter" if broker["voter"] else "observer"
    return [
        *(broker[key] for key in ("broker_id", "address", "rack")),
        ["up" if broker["live"] else "down", *filter(None, [fault, phase])],
        "controller" if broker["broker_id"] == controller_id else role,
        *(broker[key] for key in ("metadata_lag", "leaders", "replicas", "out_of_sync")),
        "yes" if broker["may_stop"] else "no",
    ]


def _objection(broker: DescribedBroker) -> str:
    partitions = [Partition(each.topic, i) for each in broker.objections for i in each.partitions]
    reasons = ["the quorum would lose its majority"] if broker.quorum_objects else []
    if partitions or not reasons:
        named = _some(partitions) or "topics that you may not see"
        reasons.append(f"too few replicas would be in sync for {named}")
    return f"{broker.broker_id} may not stop: {', and '.join(reasons)}"


def _exposure(broker: DescribedBroker) -> list[str]:
    if not broker.exposed_topics:
        return []
    named = _some(broker.exposed_topics)
    return [
        f"With no replica to spare, these pause while broker {broker.broker_id} is down: {named}."
    ]


def _some(items: Iterable[object]) -> str:
    names = list(map(str, items))
    more = len(names) - _NAMED_IN_A_LINE
    return ", ".join(names[:_NAMED_IN_A_LINE]) + (f" and {more} more" if more > 0 else "")
