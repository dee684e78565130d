import pytest

from ottla.config import ConfigError, Listener
from ottla.host.network import Address
from tests.unit.config.reading import config_of

MEMBER = {
    "node.id": "1",
    "listeners": "PLAINTEXT://:9092, controller://0.0.0.0:9093",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT",
    "controller.quorum.voters": "2@[fd00::2]:9093, 1@one.test:9093",
}


def test_member_advertises_its_machine_to_clients_and_its_seed_to_peers():
    config = config_of(MEMBER)

    assert config.client_listeners == (
        Listener("PLAINTEXT", Address("", 9092), Address("machine.test", 9092)),
    )
    assert config.internal_listener == Listener(
        "CONTROLLER", Address("0.0.0.0", 9093), Address("one.test", 9093)
    )
    assert list(config.seeds.items()) == [
        (1, Address("one.test", 9093)),
        (2, Address("fd00::2", 9093)),
    ]


def test_advertised_addresses_win():
    config = config_of(
        MEMBER | {"advertised.listeners": "PLAINTEXT://a.test:1,CONTROLLER://b.test:2"}
    )

    assert config.client_listeners[0].advertised == Address("a.test", 1)
    assert config.internal_listener.advertised == Address("b.test", 2)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "localhost", "[::1]"])
def test_listener_on_loopback_needs_no_protocol(host):
    assert config_of({"listeners": f"APPS://{host}:9092"}).client_listeners[0].name == "APPS"


@pytest.mark.parametrize("host", ["", "0.0.0.0", "[::]", "192.0.2.1", "localhost.test"])
def test_listener_beyond_loopback_starts_only_when_spelt_out_as_open(host):
    properties = {"listeners": f"APPS://{host}:9092", "advertised.listeners": "APPS://a.test:9092"}

    with pytest.raises(ConfigError, match="add APPS:PLAINTEXT"):
        config_of(properties)
    opened = config_of(properties | {"listener.security.protocol.map": "apps:plaintext"})
    assert opened.client_listeners[0].bind.port == 9092


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"listener.security.protocol.map": ""}, "add CONTROLLER:PLAINTEXT"),
        ({"listener.security.protocol.map": "CONTROLLER:SSL"}, "has no certificate"),
        ({"listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:SSL"}, "let in anyone"),
        ({"listener.security.protocol.map": "CONTROLLER:SSL,CONTROLLER:PLAINTEXT"}, "name once"),
        ({"listeners": "SASL_SSL://localhost:1,CONTROLLER://:2"}, "has no certificate"),
        ({"listeners": "PLAINTEXT://0.0.0.0:1,CONTROLLER://:2"}, "to advertised.listeners"),
        ({"listeners": "PLAINTEXT://:1,CONTROLLER://:1"}, "one address twice"),
        ({"listeners": "PLAINTEXT://:1,PLAINTEXT://:2"}, "each name once"),
        ({"listeners": "CONTROLLER://:9093"}, "none for clients"),
        ({"listeners": "PLAINTEXT://:9092"}, "names CONTROLLER, but listeners does not"),
        ({"listeners": "localhost:9092"}, "NAME://host:port"),
        ({"listeners": "PLAINTEXT://:65536"}, "NAME://host:port"),
        ({"advertised.listeners": "OTHER://a.test:1"}, "names OTHER, but listeners does not"),
        ({"controller.listener.names": ""}, "needs an internal listener"),
        ({"controller.quorum.voters": "one.test:9093"}, "id@host:port"),
        ({"controller.quorum.voters": "1@a.test:1,1@b.test:1"}, "each id and each address once"),
        ({"controller.quorum.voters": "1@a.test:1,2@a.test:1"}, "each id and each address once"),
        ({"controller.quorum.voters": "1@0.0.0.0:9093"}, "id@host:port"),
    ],
)
def test_unsafe_or_unusable_listeners_are_refused(change, expected):
    with pytest.raises(ConfigError, match=expected):
        config_of(MEMBER | change)


def test_one_of_several_seeds_must_say_which_it_is():
    with pytest.raises(ConfigError, match=r"node\.id is missing"):
        config_of({key: value for key, value in MEMBER.items() if key != "node.id"})


def servers(text):
    return MEMBER | {"controller.quorum.voters": "", "controller.quorum.bootstrap.servers": text}


def test_bootstrap_server_that_is_this_broker_is_its_only_seed():
    assert config_of(servers("localhost:9093")).seeds == {1: Address("localhost", 9093)}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("other.test:9093", "ID@other.test:9093"),
        ("localhost:9094", "ID@localhost:9094"),
        ("localhost:9093,b.test:9093", "ID@localhost:9093,ID@b.test:9093"),
    ],
)
def test_other_bootstrap_servers_are_refused_with_the_line_to_write(text, line):
    with pytest.raises(ConfigError, match=f"controller.quorum.voters={line} "):
        config_of(servers(text))
