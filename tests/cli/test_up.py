import re

import pytest

from ottla.config import load_config
from tests.cli.commands import ANY_PORTS, bootstrap_of, complaint, has_ended, ottla, output, shell
from tests.harness.metrics import DIRECT
from tests.harness.topics import create_topic, wait_for_topic
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.harness.wire import WireClient


def test_quick_start_works_as_printed_and_the_same_data_brings_the_cluster_back(start, tmp_path):
    up = start("up", "--brokers", 3, "--set", "log.retention.hours=9999", *ANY_PORTS)
    assert len(bootstrap_of(up).split(",")) == 3

    _, consumed, described = (
        output(shell(line)) for line in re.findall(r".*--bootstrap-server.*", up.transcript)
    )
    assert consumed == "hello\n"
    assert re.search(r"greetings: 1 partition.*\n.*\n +0 +\d +\d,\d,\d +\d,\d,\d", described)
    with DIRECT.open(up.expect(r"http://\S+")[0], timeout=DEADLINE_S) as metrics:
        assert b'messagesin_total{topic="greetings"}' in metrics.read()

    brokers = up.children()
    assert up.press_ctrl_c() == 0
    assert [has_ended(broker) for broker in brokers] == [True] * 3
    assert "Traceback" not in up.transcript

    data = tmp_path / "ottla-data"
    fewer = ottla("up", "--brokers", 2, "--data", data, *ANY_PORTS)
    assert "holds a cluster of 3 brokers" in complaint(fewer)

    moved = data.rename(tmp_path / "moved hère")
    with WireClient(bootstrap_of(start("up", "--data", moved, *ANY_PORTS))) as client:
        assert len(client.brokers()) == 3
        assert wait_for_topic(client, "greetings").partitions[0].values() == [b"hello"]
    kept = load_config(moved / "2/server.properties")
    assert kept.topic_defaults.retention_ms == 9999 * 3_600_000


def test_killed_broker_is_reported_and_restarted_and_none_outlives_its_parent(
    start, tmp_path, free_port
):
    up = start("up", "--port", free_port, "--http-port", 0, "--set", "log.local.retention.ms=5")
    assert bootstrap_of(up) == f"127.0.0.1:{free_port}"
    assert "log.local.retention.ms=5 has no effect" in up.transcript
    with WireClient(bootstrap_of(up)) as client:
        topic = create_topic(client)
        topic.partitions[0].append(b"kept")
        client.close()

        up.children()[0].kill()
        up.expect("broker 0 was killed by signal 9; restarting it in 5 s")
        second = ottla("up", "--data", tmp_path / "ottla-data", *ANY_PORTS)
        assert "a cluster is running on" in complaint(second)
        up.expect("Started broker 0 again")

        wait_until(client.brokers, "the broker to serve", ignoring=ConnectionRefusedError)
        assert wait_for_topic(client, topic.name).partitions[0].values() == [b"kept"]

    (broker,) = up.children()
    up.process.kill()
    wait_until(lambda: has_ended(broker), "the orphan to stop")


def test_ctrl_c_during_the_start_leaves_no_process_and_a_directory_that_starts(start):
    up = start("up", "--brokers", 2, *ANY_PORTS)
    wait_until(lambda: len(up.children()) == 2, "the brokers' processes", interval_s=0.01)
    brokers = up.children()

    up.press_ctrl_c()

    wait_until(lambda: all(map(has_ended, brokers)), "the brokers to stop")
    assert "Traceback" not in up.transcript
    assert len(bootstrap_of(start("up", *ANY_PORTS)).split(",")) == 2


@pytest.mark.parametrize(("flag", "other"), [("--port", "--http-port"), ("--http-port", "--port")])
def test_port_in_use_is_named_with_its_flag(tmp_path, busy_port, flag, other):
    message = complaint(ottla("up", "--data", tmp_path / "new", flag, busy_port, other, 0))

    assert re.search(rf"port {busy_port}, for \w+, is in use.* {flag}", message)


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (("--set", "num.partition=3"), 1, "did you mean num.partitions?"),
        (("--set", "log.dir=/tmp"), 1, "a local cluster chooses it"),
        (("--set", "num.partitions"), 2, "--set takes KEY=VALUE"),
        (("--brokers", "three"), 2, "--brokers"),
    ],
)
def test_mistake_is_explained_and_starts_nothing(tmp_path, arguments, status, expected):
    result = ottla("up", "--data", tmp_path, *ANY_PORTS, *arguments)

    assert expected in complaint(result, status)
    assert list(tmp_path.iterdir()) == []
