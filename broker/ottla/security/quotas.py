"""Client and user quotas. As in Kafka, each broker meters by itself."""

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass

from ottla.config import BrokerConfig
from ottla.host.clock import Clock
from ottla.metadata.records import QuotaEntity
from ottla.metadata.view import MetadataView

USER, CLIENT_ID = "user", "client-id"
MAX_THROTTLE_MS = 2**31 - 1
FIRST_SWEEP_AT = 1000


class Quota(enum.StrEnum):
    PRODUCE = "producer_byte_rate"
    FETCH = "consumer_byte_rate"
    REQUEST = "request_percentage"
    MUTATION = "controller_mutation_rate"


@dataclass(slots=True)
class Meter:
    """Lets through a window's worth at once, and after that the rate."""

    per_ms: float
    window_ms: int
    reckoned_at_ms: int
    used: float = 0

    @property
    def burst(self) -> float:
        return self.per_ms * self.window_ms

    @property
    def delay_ms(self) -> int:
        """How long the client has to pause to be within its quota again."""
        return math.ceil(min(max(self.used - self.burst, 0) / self.per_ms, MAX_THROTTLE_MS))

    def reckon(self, now_ms: int) -> None:
        self.used = max(self.used - (now_ms - self.reckoned_at_ms) * self.per_ms, 0)
        self.reckoned_at_ms = now_ms


class Quotas:
    def __init__(self, config: BrokerConfig, clock: Clock, view: MetadataView) -> None:
        self.clock = clock
        self.step_ms = 1000 * config.quota_window_size_seconds
        # How many replies each quota has throttled, and for how long.
        self.throttled = dict.fromkeys(Quota, 0)
        self.throttled_ms = dict.fromkeys(Quota, 0)
        self._window_ms = self.step_ms * max(config.quota_window_num - 1, 1)
        self._mutation_window_ms = (
            1000 * config.controller_quota_window_size_seconds * config.controller_quota_window_num
        )
        self._view = view
        self._meters: dict[tuple[Quota, str | None, int | None], Meter] = {}
        self._sweep_at = FIRST_SWEEP_AT

    @property
    def exist(self) -> bool:
        return bool(self._view.image.quotas)

    def meter(self, quota: Quota, principal: str, client_id: str) -> Meter | None:
        quotas, user = self._view.image.quotas, principal.removeprefix("User:")
        for entity in _entities(user, client_id):
            if (rate := quotas.get(entity, {}).get(quota)) is not None:
                break
        else:
            return None
        # A quota is shared by all who have what its entity names. A client id can be long.
        named, now_ms = dict(entity), self.clock.now_ms()
        key = (
            quota,
            user if USER in named else None,
            hash(client_id) if CLIENT_ID in named else None,
        )
        per_ms = max(rate / 1000, math.ulp(1))
        if (meter := self._meters.get(key)) is None:
            self._forget_the_idle(now_ms)
            window_ms = self._mutation_window_ms if quota is Quota.MUTATION else self._window_ms
            meter = self._meters[key] = Meter(per_ms, window_ms, now_ms)
        meter.reckon(now_ms)
        meter.per_ms = per_ms
        return meter

    def _forget_the_idle(self, now_ms: int) -> None:
        if len(self._meters) >= self._sweep_at:
            for meter in self._meters.values():
                meter.reckon(now_ms)
            self._meters = {key: meter for key, meter in self._meters.items() if meter.used}
            self._sweep_at = max(FIRST_SWEEP_AT, 2 * len(self._meters))


def _entities(user: str, client_id: str) -> Iterator[QuotaEntity]:
    """In Kafka's order: the first that has the quota gives it."""
    for name in (user, None):
        yield (CLIENT_ID, client_id), (USER, name)
        yield (CLIENT_ID, None), (USER, name)
        yield ((USER, name),)
    yield ((CLIENT_ID, client_id),)
    yield ((CLIENT_ID, None),)
