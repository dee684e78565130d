import json
import logging
import sys
from types import SimpleNamespace
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ottla.controller import partitions
from ottla.controller.narration import PartitionNews
from ottla.metadata import records
from ottla.metadata.image import ClusterImage
from ottla.replication.disk_faults import DiskFaults
from ottla.server.logs import LINES_PER_MINUTE, MAX_MESSAGE_CHARS, FloodGate, Json, Text

FORGERY = "x\n2026-01-01T00:00:00.000Z ERROR forged\r\x1b[2J\u2028\x85"


def record(text, logger="ottla.groups.shard", at_s=0.25, line=1, exc_info=None):
    made = logging.LogRecord(logger, logging.INFO, "file", line, "About %s", (text,), exc_info)
    made.created = at_s
    return made


def failure(text):
    try:
        raise ValueError(text)
    except ValueError:
        return sys.exc_info()


def test_line_has_the_time_in_utc_and_escapes_what_would_break_it():
    assert Text().format(record(f"ü {FORGERY}")) == (
        r"1970-01-01T00:00:00.250Z INFO About ü x\n2026-01-01T00:00:00.000Z ERROR forged"
        r"\r\x1b[2J\u2028\x85"
    )


@given(st.text(st.characters()))
def test_any_text_stays_on_one_line(text):
    assert Text().format(record(text)).isprintable()
    line = Json(3).format(record(text))
    assert line.isascii()
    assert len(line.splitlines()) == 1


def test_traceback_is_indented_so_that_it_passes_for_no_line():
    first, *rest = Text().format(record("it", exc_info=failure(FORGERY))).splitlines()

    assert first.endswith("INFO About it")
    assert "    ValueError: x" in rest
    assert all(line.startswith("    ") for line in rest)


def test_json_keeps_the_text_as_it_was():
    entry = json.loads(Json(3).format(record(FORGERY, exc_info=failure("why"))))

    assert entry.pop("exception").endswith("ValueError: why")
    assert entry == {
        "time": "1970-01-01T00:00:00.250Z",
        "level": "INFO",
        "logger": "ottla.groups.shard",
        "broker": 3,
        "message": f"About {FORGERY}",
    }


def test_long_message_keeps_its_start_and_its_reason():
    line = Text().format(record(f"{'x' * 100_000}: the reason"))

    assert len(line) < MAX_MESSAGE_CHARS + 100
    assert "About xxx" in line
    assert line.endswith(": the reason")


def test_flood_is_cut_short_and_then_owned_up_to():
    gate = FloodGate()

    assert sum(gate.filter(record(number)) for number in range(500)) == LINES_PER_MINUTE
    assert gate.filter(record("another kind", line=2))
    assert gate.filter(later := record("it", at_s=60))
    assert Text().format(later).endswith("About it (440 earlier lines like this were left out)")


def test_changes_to_the_cluster_are_never_left_out():
    gate = FloodGate()

    assert all(gate.filter(record(n, "ottla.controller.narration")) for n in range(500))


@pytest.mark.parametrize(
    ("change", "is_fenced", "reason"),
    [
        (lambda state: partitions.after_departure(state, 1), True, "it is not live"),
        (lambda state: partitions.after_damage(state, 1, 0), False, "its files are damaged"),
        (
            lambda state: partitions.with_isr(state, (0,)),
            False,
            "it lags by more than replica.lag.time.max.ms",
        ),
    ],
)
def test_partitions_that_lose_a_replica_share_a_line_that_says_why(
    caplog, change, is_fenced, reason
):
    news = PartitionNews(DiskFaults(SimpleNamespace(awake_ms=0), valid_ms=0))
    image, some_id = ClusterImage(), UUID(int=1)
    state = records.PartitionState(replicas=(0, 1), leader=0, isr=(0, 1), min_isr=1)
    profile = records.BrokerProfile(1, some_id, some_id, None, {}, None)
    image.apply(records.BrokerChanged(records.Registration(profile, 1, is_fenced)))
    image.apply(records.TopicCreated(some_id, "t", {}, [state] * 100, some_id))
    caplog.set_level(logging.INFO)

    for index in range(100):
        news.note(image, records.PartitionChanged(some_id, index, change(state)))
    news.tell()
    news.tell()

    names = "t-0, t-1, t-2, t-3, t-4 and 95 more"
    told = [each.message for each in caplog.records if each.name == "ottla.controller.narration"]
    assert told == [f"Broker 1 leaves the ISR of {names}: {reason}"]
