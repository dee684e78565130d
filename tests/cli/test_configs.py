import pytest

from tests.cli.commands import complaint, output, parsed, rows
from tests.harness.configs import GROUP, TOPIC, overrides
from tests.harness.topics import create_topic


def config_of(call, *entity):
    (described,) = parsed(call("configs", "--describe", *entity, "--json"))
    return described["config"]


def test_topic_settings_are_added_shown_and_deleted(call, client):
    name = create_topic(client).name
    topic = ("--entity-type", "topics", "--entity-name", name)

    added = "retention.ms=5000, cleanup.policy=[compact,delete]"
    output(call("configs", "--alter", *topic, "--add-config", added))
    assert rows(call("configs", "--describe", *topic))[1:] == [
        [f"topic {name}", "cleanup.policy", "compact,delete", "topic"],
        [f"topic {name}", "retention.ms", "5000", "topic"],
    ]

    output(call("configs", "--alter", "--topic", name, "--delete-config", "cleanup.policy"))
    assert overrides(client, TOPIC, name) == {"retention.ms": "5000"}
    assert [f"topic {name}", "cleanup.policy", "delete", "default"] in rows(
        call("configs", "--topic", name, "--all")
    )
    assert name in output(call("configs", "--entity-type", "topics"))


def test_file_of_settings_is_read_as_windows_saves_it(call, client, tmp_path):
    name, path = create_topic(client).name, tmp_path / "topic.properties"
    text = "# kept\r\nretention.ms = 5000 \r\ncleanup.policy=compact,\\\r\n  delete\r\n"
    path.write_bytes(text.encode("utf-8-sig"))

    output(call("configs", "--alter", "--topic", name, "--add-config-file", path))

    expected = {"retention.ms": "5000", "cleanup.policy": "compact,delete"}
    assert overrides(client, TOPIC, name) == expected


def test_value_of_a_broker_goes_before_that_of_the_cluster(call):
    key = "log.cleaner.backoff.ms"
    defaults = ("--entity-type", "brokers", "--entity-default")

    def in_force():
        (broker,) = parsed(call("configs", "--broker", 0, "--all", "--json"))
        return broker["config"][key], broker["sources"][key]

    output(call("configs", "--alter", *defaults, "--add-config", f"{key}=200"))
    output(call("configs", "--alter", "--broker", 0, "--add-config", f"{key}=300"))
    assert in_force() == ("300", "broker")
    assert rows(call("configs", "--entity-type", "brokers"))[1:] == [
        ["default broker", key, "200", "cluster"],
        ["broker 0", key, "300", "broker"],
    ]
    output(call("configs", "--alter", "--broker", 0, "--delete-config", key))
    assert in_force() == ("200", "cluster")
    output(call("configs", "--alter", "--broker-defaults", "--delete-config", key))
    assert in_force() == ("100", "file")


@pytest.mark.parametrize("key", ["log.cleaner.threads", "log.local.retention.ms"])
def test_broker_setting_without_effect_is_named_and_can_be_deleted(call, key):
    alter = ("configs", "--alter", "--broker-defaults")

    assert b"has no effect" in call(*alter, "--add-config", f"{key}=2").stderr
    assert output(call(*alter, "--delete-config", key)) == f"Deleted {key}.\n"


def test_group_has_settings_before_it_has_members(call, client, name):
    output(
        call(
            "configs",
            "--alter",
            "--group",
            name,
            "--add-config",
            "consumer.session.timeout.ms=50000",
        )
    )

    assert overrides(client, GROUP, name) == {"consumer.session.timeout.ms": "50000"}
    assert f"group {name}" in output(call("configs", "--entity-type", "groups"))


def test_quotas_belong_to_a_user_a_client_or_both(call, name):
    pair = ("--entity-type", "users", "--entity-name", name, "--entity-type", "clients")
    entities = {
        ("--user", name): "1000",
        ("--client", name): "2000",
        (*pair, "--entity-name", "app"): "3000",
        ("--user", name, "--client-defaults"): "4000",
    }
    for entity, rate in entities.items():
        output(call("configs", "--alter", *entity, "--add-config", f"producer_byte_rate={rate}"))

    for entity, rate in entities.items():
        assert config_of(call, *entity) == {"producer_byte_rate": rate}
    listed = [row[0] for row in rows(call("configs", "--entity-type", "users")) if name in row[0]]
    assert listed == [f"user {name}", f"user {name}, client app", f"user {name}, default client"]

    for entity in entities:
        output(call("configs", "--alter", *entity, "--delete-config", "producer_byte_rate"))
        assert parsed(call("configs", *entity, "--json")) == []


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("--describe", 2, "name a --topic"),
        ("--topic none", 1, "there is no topic 'none'"),
        ("--broker 7", 1, "there is no broker '7', only 0"),
        ("--topic a --broker 0", 2, "one thing at a time"),
        ("--entity-type topics --entity-default", 2, "use --broker-defaults"),
        ("--entity-type topics --entity-name a --entity-name b", 2, "needs an --entity-type"),
        ("--alter --entity-type topics --add-config a=b", 2, "needs --entity-name"),
        ("--alter --broker 0", 2, "needs --add-config"),
        ("--broker 0 --add-config a=b", 2, "--add-config does not go with --describe"),
        ("--alter --broker 0 --add-config log.cleanup.policy=compact,delete", 2, "in brackets"),
        ("--alter --broker 0 --add-config log.retension.ms=1", 1, "mean log.retention.ms?"),
        ("--alter --broker 0 --delete-config log.retension.ms", 1, "mean log.retention.ms?"),
        ("--alter --broker 0 --delete-config log.retention.hours", 1, "but log.retention.ms can"),
        ("--alter --broker-defaults --add-config max.connections=0", 1, "from 1"),
        ("--alter --user User:a --add-config producer_byte_rate=1", 2, "leave it out"),
        ("--alter --user a --add-config producer_byte_rate=1MB", 2, "a plain number"),
        ("--alter --user a --add-config produce_rate=1", 1, "producer_byte_rate"),
        ("--alter --client a --add-config SCRAM-SHA-256=[password=x]", 2, "only a user"),
    ],
)
def test_mistake_is_explained(call, arguments, status, expected):
    assert expected in complaint(call("configs", *arguments.split()), status)


def test_user_is_described_and_deleted_before_any_listener_asks_for_a_login(call, name):
    output(call("users", "--create", "--user", name, stdin=b"secret"))

    assert parsed(call("users", "--describe", "--user", name, "--json"))["acls"] == []
    assert output(call("users", "--delete", "--user", name)) == f"Deleted user {name}.\n"


def test_values_from_a_template_are_read(call, client, name, tmp_path):
    (path := tmp_path / "more").write_text("cleanup.policy=[compact delete]\nsegment.ms=3.6e+06\n")

    output(call("topics", "--create", "--topic", name, "--config", "retention.ms=6e+08"))
    output(call("configs", "--alter", "--topic", name, "--add-config-file", path))

    expected = {"retention.ms": "600000000", "segment.ms": "3600000"}
    assert overrides(client, TOPIC, name) == expected | {"cleanup.policy": "compact,delete"}
