"""`ottla reassign` on three brokers, which all stay up."""

import json
import re

import pytest

from ottla.testing import LocalCluster
from tests.cli.commands import complaint, on_a_terminal, output, parsed, rows
from tests.harness.clusters import QUICK
from tests.harness.configs import BROKER, TOPIC, wait_for_overrides
from tests.harness.moves import wait_for_leader
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until

VALUE = bytes(500_000)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(3, QUICK | {"ottla.balance.enable": "false"}) as cluster:
        yield cluster


@pytest.fixture
def topic(client):
    """On broker 0, with more than one fetch carries, so that a throttle can hold its move."""
    topic = create_topic(client, assignments=[[0]], config={"segment.bytes": 1 << 20})
    for _ in range(8):
        topic.partitions[0].append(VALUE)
    return topic


def plan_of(*entries):
    keys = ("topic", "partition", "replicas")
    return json.dumps(
        {"version": 1, "partitions": [dict(zip(keys, e, strict=True)) for e in entries]}
    )


def replicas_of(call, name):
    plan = parsed(call("reassign", "--export", "--topic", name))
    return [each["replicas"] for each in plan["partitions"]]


def wait_until_unthrottled(client, name):
    wait_for_overrides(client, TOPIC, name, {"segment.bytes": "1048576"})
    for node_id in "012":
        wait_for_overrides(client, BROKER, node_id, {})


def test_file_is_executed_verified_and_undone_with_an_export(call, client, topic, tmp_path):
    before, after = tmp_path / "before.json", tmp_path / "after.json"
    before.write_text(output(call("reassign", "--export", "--topic", topic.name)))
    after.write_bytes(f"{plan_of((topic.name, 0, [2, 1]))}\r\n".encode("utf-8-sig"))
    verify = ("reassign", "--verify", "--reassignment-json-file", after)
    assert "1 of 1 partition not yet as planned" in complaint(call(*verify))

    assert rows(call("reassign", "--execute", "--reassignment-json-file", after)) == [
        ["Topic", "Partition", "From", "To"],
        [topic.name, "0", "0", "2,1"],
        ["Done."],
    ]
    assert rows(call(*verify))[1] == [topic.name, "0", "2,1", "done"]
    wait_for_leader(client, topic.name, 2)
    assert wait_for_topic(client, topic.name).partitions[0].values() == [VALUE] * 8

    undone = parsed(call("reassign", "--execute", "--reassignment-json-file", before, "--json"))
    assert undone == {
        "done": True,
        "partitions": [{"topic": topic.name, "partition": 0, "before": [2, 1], "replicas": [0]}],
    }


def test_throttled_move_outlives_ctrl_c_and_ends_when_let_go(call, start, cluster, client, topic):
    here = ("--bootstrap-server", cluster.bootstrap, "--topic", topic.name)
    moving = start("reassign", *here, "--partition", 0, "--replicas", 1, "--throttle", 1)
    moving.expect(r"0 of 1 partition moved, [\d.]+ MB to copy")
    assert moving.press_ctrl_c() == 130
    assert "the moves go on" in moving.transcript
    assert "Traceback" not in moving.transcript

    (move,) = wait_until(
        lambda: [m for m in parsed(call("reassign", "--json")) if m["done_bytes"]], "a first fetch"
    )
    assert (move["adding"], move["removing"]) == ([1], [0])
    assert move["done_bytes"] < 8 * len(VALUE) < move["total_bytes"]
    assert re.fullmatch(r"\d+%", rows(call("reassign", "--list"))[1][-1])

    output(call("reassign", "--throttle", 1 << 30))
    assert "Lifted the throttle." in output(call("reassign", "--wait"))
    assert replicas_of(call, topic.name) == [[1]]
    wait_until_unthrottled(client, topic.name)


def test_cancelled_move_fails_its_command_and_leaves_no_throttle(
    call, start, cluster, client, topic
):
    here = ("--bootstrap-server", cluster.bootstrap, "--topic", topic.name)
    moving = start("reassign", *here, "--replication-factor", 3, "--throttle", 1)
    moving.expect("to copy")

    assert "Cancelled 1 move." in output(call("reassign", "--cancel", "--topic", topic.name))

    moving.expect("was cancelled, or replaced")
    assert moving.process.wait(DEADLINE_S) == 1
    assert replicas_of(call, topic.name) == [[0]]
    wait_until_unthrottled(client, topic.name)
    assert output(call("reassign", "--cancel", "--all")) == "Cancelled 0 moves.\n"


def test_factor_rises_under_a_progress_bar_and_falls_again(call, cluster, client, topic):
    change = ("reassign", "--topic", topic.name, "--replication-factor")

    shown = on_a_terminal(
        *change, 3, "--throttle", 1 << 30, "--bootstrap-server", cluster.bootstrap
    )

    assert re.search(r"━{20}.*100%", shown)
    assert sorted(replicas_of(call, topic.name)[0]) == [0, 1, 2]
    wait_until_unthrottled(client, topic.name)
    assert "only 3 brokers" in complaint(call(*change, 4))
    output(call(*change, 2))
    assert len(replicas_of(call, topic.name)[0]) == 2


def test_first_replica_is_elected(call, client):
    name = create_topic(client, assignments=[[0, 1], [1, 0]]).name
    output(call("reassign", "--topic", name, "--partition", 0, "--replicas", "1,0"))

    elected = parsed(call("reassign", "--elect-leaders", "--topic", name, "--json"))

    assert elected == {"elected": [{"topic": name, "partition": 0}]}
    wait_for_leader(client, name, 1)


@pytest.mark.parametrize(
    ("second_entry", "expected"),
    [
        ((1, [7]), "there is no broker 7"),
        ((1, [1, 1]), "each broker once"),
        ((1, []), "needs 1 to 3 replicas"),
        ((2, [1]), "there is no partition 2"),
        ((0, [2]), "twice"),
        ((1, "1"), "$.partitions[1].replicas"),
    ],
)
def test_bad_entry_starts_no_move(call, client, second_entry, expected):
    name = create_topic(client, assignments=[[0], [0]]).name
    plan = plan_of((name, 0, [1]), (name, *second_entry)).encode()

    result = call("reassign", "--execute", "--reassignment-json-file", "-", stdin=plan)

    assert expected in complaint(result)
    assert replicas_of(call, name) == [[0], [0]]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("--cancel", 2, "needs --reassignment-json-file or --topic or --all"),
        ("--throttle 1000", 1, "nothing is moving"),
        ("--drain 9", 1, "there is no broker 9"),
        ("--elect-leaders --all --election-type unclean", 2, "can lose records"),
        ("--generate --broker-list 0,1", 2, "use --drain or --replication-factor"),
        ("--execute --reassignment-json-file -", 1, "not a reassignment in JSON"),
    ],
)
def test_mistake_is_explained(call, arguments, status, expected):
    assert expected in complaint(call("reassign", *arguments.split()), status)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"partitions": [{"topic": "typo", "partition": 0, "replicas": [0]}]}', "of 'typo'"),
        ('{"partitions": [], "partitions": []}', "the key 'partitions' twice"),
    ],
)
def test_file_that_would_cancel_less_than_it_says_is_refused(call, text, expected):
    result = call("reassign", "--cancel", "--reassignment-json-file", "-", stdin=text.encode())

    assert expected in complaint(result)
