"""One scrape at a time, in slices. No series outlives its scrape, so none has to be removed."""

import asyncio
from collections.abc import Mapping

from prometheus_client import ProcessCollector

from ottla.host.pacer import Pacer
from ottla.server.broker import Broker
from ottla.server.member import Member
from ottla.server.metrics import groups, partitions, quorum, serving, transactions
from ottla.server.metrics.family import Family, labelled
from ottla.server.metrics.page import Page

LIMITS: list[Family[Mapping[str, int]]] = [
    labelled(
        "ottla_metrics_omitted",
        "setting",
        "Replicas, groups or offsets that have no series because this setting limits them.",
        lambda omitted: omitted.items(),
    )
]


class Scraper:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._process = ProcessCollector(registry=None)
        self._turn = asyncio.Lock()
        self._next: list[bytes] = []
        self._holds: partitions.Holds = {}
        self._places_of_groups: dict[str, int] = {}

    async def scrape(self) -> list[bytes]:
        """The parts of a page begun after this call. All who wait for one scrape share the next."""
        shared = self._next
        async with self._turn:
            if not shared:
                if shared is self._next:
                    self._next = []
                shared += await self._render()
        return shared

    async def _render(self) -> list[bytes]:
        broker = self._broker
        pacer = Pacer(broker.host.clock)
        page = Page(pacer)
        await page.add_process(self._process)
        await page.add(serving.LISTENERS, broker)
        await page.add(quorum.QUORUM, broker)
        if broker.member is not None:
            await page.add(serving.DISK, broker)
            await self._add_member(page, broker.member, pacer)
        return page.parts

    async def _add_member(self, page: Page, member: Member, pacer: Pacer) -> None:
        clock = self._broker.host.clock
        await page.add(serving.REQUESTS, member)
        overview = await quorum.overview(member, pacer)
        await page.add(quorum.CONTROLLER, overview)
        census = await partitions.census(
            member, overview.offline, self._holds, clock.now_ms(), pacer
        )
        self._holds = census.holds
        await page.add(partitions.REPLICATION + partitions.TOPICS + partitions.PARTITIONS, census)
        unfinished = await transactions.unfinished(member, clock.wall_ms(), pacer)
        await page.add(transactions.TRANSACTIONS, unfinished)
        surveyed = await groups.survey(member, self._places_of_groups, clock, pacer)
        self._places_of_groups = surveyed.places
        await page.add(groups.GROUPS, surveyed)
        omitted = {
            "ottla.metrics.max.partitions": census.omitted,
            "ottla.metrics.max.groups": surveyed.omitted_groups,
            "ottla.metrics.max.group.offsets": surveyed.omitted_offsets,
        }
        await page.add(LIMITS, omitted)
