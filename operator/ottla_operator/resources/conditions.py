"""What a reconcile concludes, and the conditions that report it.

They follow kstatus, which Flux reads: `Reconciling` and `Stalled` are present only while true.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from ottla_operator.resources.objects import Model, keyed_by

# For a wait that no watch event will end.
SOON_S = 1.0


@dataclass(frozen=True)
class Ready:
    message: str
    reason: str = "Reconciled"


@dataclass(frozen=True)
class Waiting:
    """Expected to end by itself."""

    reason: str
    message: str
    retry_s: float | None = None
    """When to look again. Left out: soon, and less often as the wait goes on."""


@dataclass(frozen=True)
class Refused:
    """Lasts until a person acts. The message names the field and the fix."""

    reason: str
    message: str


@dataclass(frozen=True)
class Resting:
    """Not ready, because a person asked for that."""

    reason: str
    message: str


Verdict = Ready | Waiting | Refused | Resting


class Condition(Model, frozen=True, kw_only=True):
    type: Annotated[str, Meta(description="Ready, Reconciling or Stalled.")]
    status: Annotated[str, Meta(description="True or False.")]
    reason: Annotated[str, Meta(description="The cause, in one word for programs.")]
    message: Annotated[str, Meta(description="The cause, for people.")]
    observed_generation: Annotated[int, Meta(description="The generation that was judged.")]
    last_transition_time: Annotated[str, Meta(description="When the status last changed.")]


class Status(Model, frozen=True, kw_only=True):
    # kstatus takes a resource with no observedGeneration for healthy, so the CRD supplies one.
    observed_generation: Annotated[
        int, Meta(description="The generation of the spec that this status is about.")
    ] = -1
    conditions: Annotated[
        tuple[Condition, ...],
        Meta(
            description="Ready. Reconciling is there during a wait, and Stalled after a refusal.",
            extra_json_schema=keyed_by("type"),
        ),
    ] = ()

    def is_ready_at(self, generation: int) -> bool:
        return self.observed_generation == generation and any(
            condition.type == "Ready" and condition.status == "True"
            for condition in self.conditions
        )


def conditions_for(
    verdict: Verdict, generation: int, previous: Sequence[Condition], now: str
) -> tuple[Condition, ...]:
    match verdict:
        case Ready():
            statuses = {"Ready": "True"}
        case Waiting():
            statuses = {"Ready": "False", "Reconciling": "True"}
        case Refused():
            statuses = {"Ready": "False", "Stalled": "True"}
        case Resting():
            statuses = {"Ready": "False"}
    since = {(old.type, old.status): old.last_transition_time for old in previous}
    return tuple(
        Condition(
            type=name,
            status=status,
            reason=verdict.reason,
            message=verdict.message,
            observed_generation=generation,
            last_transition_time=since.get((name, status), now),
        )
        for name, status in statuses.items()
    )
