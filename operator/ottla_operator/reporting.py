"""The last step of every reconcile: say what was concluded, in status, Events and the log."""

import logging
import secrets
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from ottla_operator.api import FIELD_MANAGER, Kubernetes, KubernetesError
from ottla_operator.resources.conditions import Refused, Status, Verdict, conditions_for
from ottla_operator.resources.objects import (
    EVENT,
    KAFKA_CLUSTER,
    Manifest,
    Metadata,
    Ref,
    timestamp,
)

logger = logging.getLogger(__name__)

AnyStatus = TypeVar("AnyStatus", bound=Status)

_MAX_EVENT_MESSAGE = 1024
_MAX_EVENT_NAME_STEM = 200


async def report(
    api: Kubernetes, ref: Ref, seen: Metadata, old: AnyStatus, new: AnyStatus, verdict: Verdict
) -> Manifest | None:
    """Write `new` with the verdict's conditions, unless that is what the resource has.

    Returns the resource as written.
    """
    status = msgspec.structs.replace(
        new,
        observed_generation=seen.generation,
        conditions=conditions_for(
            verdict, seen.generation, old.conditions, timestamp(datetime.now(UTC))
        ),
    )
    if status == old:
        return None
    written = await api.set_status(ref, seen.uid, msgspec.to_builtins(status))
    said = {(condition.reason, condition.message) for condition in old.conditions}
    is_news = verdict.reason not in {reason for reason, _ in said}
    if isinstance(verdict, Refused) and (verdict.reason, verdict.message) not in said:
        await record_event(api, ref, seen, verdict.reason, verdict.message, warning=True)
    elif is_news and ref.kind == KAFKA_CLUSTER:
        # Topics and users come by the thousand, so of them only changes and refusals are Events.
        await record_event(api, ref, seen, verdict.reason, verdict.message)
    return written


async def record_event(
    api: Kubernetes, ref: Ref, seen: Metadata, reason: str, message: str, *, warning: bool = False
) -> None:
    """Log it too. An Event that cannot be written holds nothing up."""
    log_change(ref, reason, message, warning=warning)
    name = f"{ref.name[:_MAX_EVENT_NAME_STEM].rstrip('.-')}.{secrets.token_hex(8)}"
    now = timestamp(datetime.now(UTC))
    event = {
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": ref.kind.api_version,
            "kind": ref.kind.name,
            "namespace": ref.namespace,
            "name": ref.name,
            "uid": seen.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MAX_EVENT_MESSAGE],
        "source": {"component": FIELD_MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(Ref(EVENT, ref.namespace, name), event)
    except KubernetesError as error:
        logger.debug("%s: no Event was written: %s", ref, error)


def log_change(ref: Ref, reason: str, message: str, *, warning: bool = False) -> None:
    level = logging.WARNING if warning else logging.INFO
    logger.log(level, "%s: %s: %s", ref, reason, message, extra={"resource": str(ref)})
