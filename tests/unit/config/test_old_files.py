"""Files from the years of ZooKeeper: their keys for addresses, and the way from there to seeds."""

import re

import pytest

from ottla.host.network import Address
from tests.unit.config.reading import config_of, refusal

# The keys and values of the file that Kafka shipped up to 3.9.
WITH_ZOOKEEPER = {
    "broker.id": "0",
    "num.network.threads": "3",
    "num.io.threads": "8",
    "socket.send.buffer.bytes": "102400",
    "socket.receive.buffer.bytes": "102400",
    "socket.request.max.bytes": "104857600",
    "log.dirs": "/tmp/kafka-logs",
    "num.partitions": "1",
    "num.recovery.threads.per.data.dir": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "log.retention.hours": "168",
    "log.retention.check.interval.ms": "300000",
    "zookeeper.connect": "localhost:2181",
    "zookeeper.connection.timeout.ms": "18000",
    "group.initial.rebalance.delay.ms": "0",
}


@pytest.mark.parametrize("extra", [{}, {"port": "9093"}, {"listeners": "PLAINTEXT://:9093"}])
def test_file_with_zookeeper_starts_only_with_the_line_that_its_refusal_gives(extra):
    key, value = re.search(r"add (\S+)=(\S+)", refusal(WITH_ZOOKEEPER | extra)).groups()

    config = config_of(WITH_ZOOKEEPER | extra | {key: value})

    assert config.seeds == {0: config.internal_listener.bind}
    assert config.internal_listener.bind == Address("localhost", 9094 if extra else 9093)
    assert "zookeeper.connect" in config.ignored_keys


def test_one_of_several_brokers_is_led_from_zookeeper_to_a_file_that_starts():
    properties = WITH_ZOOKEEPER | {"listeners": "PLAINTEXT://:9092"}
    assert "list every broker there as ID@HOST:PORT" in refusal(properties)
    properties["controller.quorum.voters"] = "0@a.test:9093,1@b.test:9093"
    assert "to listeners, and controller.listener.names=CONTROLLER" in refusal(properties)
    properties["listeners"] += ",CONTROLLER://:9093"
    properties["controller.listener.names"] = "CONTROLLER"
    assert "add CONTROLLER:PLAINTEXT to listener.security.protocol.map" in refusal(properties)
    properties["listener.security.protocol.map"] = "CONTROLLER:PLAINTEXT"

    assert list(config_of(properties).seeds) == [0, 1]


@pytest.mark.parametrize(
    ("properties", "bound", "advertised"),
    [
        ({"port": "9095"}, "127.0.0.1:9095", "127.0.0.1:9095"),
        ({"host.name": "", "port": " 9095 "}, "127.0.0.1:9095", "127.0.0.1:9095"),
        ({"host.name": "localhost"}, "localhost:9092", "localhost:9092"),
        ({"host.name": "::1", "port": "1"}, "[::1]:1", "[::1]:1"),
        ({"port": "1", "advertised.port": "2"}, "127.0.0.1:1", "127.0.0.1:2"),
        ({"host.name": "0.0.0.0", "advertised.host.name": "a.test"}, "0.0.0.0:9092", "a.test:9092"),
        ({"listeners": "PLAINTEXT://:1", "advertised.host.name": "a.test"}, ":1", "a.test:1"),
    ],
)
def test_old_keys_give_the_listener(properties, bound, advertised):
    (listener,) = config_of(properties).client_listeners

    assert (str(listener.bind), str(listener.advertised)) == (bound, advertised)


def test_listeners_outranks_the_old_keys_which_are_then_named():
    config = config_of({"listeners": "PLAINTEXT://localhost:1", "port": "2", "host.name": "a.test"})

    assert config.client_listeners[0].bind == Address("localhost", 1)
    assert config.warnings() == ["these settings have no effect: port, host.name"]


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"host.name": "192.0.2.1"}, "host.name opens 192.0.2.1:9092 to anyone"),
        ({"advertised.host.name": "a.test"}, "add listeners=PLAINTEXT://:9092"),
        ({"advertised.listeners": "PLAINTEXT://a.test:1"}, "only loopback is listened on"),
    ],
)
def test_file_without_listeners_is_told_whom_it_lets_in(properties, expected):
    (warning,) = config_of(properties).warnings()

    assert expected in warning
