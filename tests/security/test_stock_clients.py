"""Java, confluent-kafka and kafka-python on each kind of listener, let in and turned away."""

import itertools
import time
from contextlib import closing
from pathlib import Path

import confluent_kafka
import javaproperties
import kafka
import pytest
from confluent_kafka import KafkaError

from tests.harness.certificates import Authority
from tests.harness.jvm import run_java
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.security.site import ALICE, BRIEF_LOGIN_MS
from tests.security.stock import Way
from tests.security.wire import MECHANISMS, SHA_512

CAROL = "CN=carol,O=shop"
WELCOME = ["TLS", "MUTUAL", *(f"{to} {by}" for to in ("SASL", "SECURE") for by in MECHANISMS)]
WRONG_PASSWORDS = [f"wrong {each}" for each in MECHANISMS]
# How OpenSSL and Java put it.
BAD_CERTIFICATES = {
    "expired": ("certificate expired", "certificate_expired"),
    "foreign": ("unknown ca", "unknown_ca"),
    "distrustful": ("certificate verify failed", "unable to find valid certification path"),
}


@pytest.fixture(scope="module")
def ways(shared_site, tmp_path_factory):
    site, ours, theirs = shared_site, shared_site.authority, Authority("CN=another")

    def showing(identity, trusting=ours):
        files = identity.write(tmp_path_factory.mktemp("client"), trusting.pem)
        return Way(site, "MUTUAL", files=files)

    site.add_user(*ALICE)
    mistaken = ALICE._replace(password="wrong")
    return {
        "TLS": Way(site, "TLS"),
        "MUTUAL": showing(ours.issue(CAROL)),
        "BRIEF": Way(site, "BRIEF", SHA_512, ALICE),
        **{name: Way(site, *name.split(), ALICE) for name in WELCOME if " " in name},
        **{f"wrong {each}": Way(site, "SECURE", each, mistaken) for each in MECHANISMS},
        "expired": showing(ours.issue(CAROL, days=-1)),
        "foreign": showing(theirs.issue(CAROL)),
        "distrustful": showing(ours.issue(CAROL), trusting=theirs),
    }


@pytest.fixture
def topic_name(site):
    return site.topic_of(ALICE.principal, f"User:{CAROL}").name


class TestConfluentKafka:
    @pytest.mark.parametrize("name", WELCOME)
    def test_writes_and_reads(self, ways, topic_name, name):
        settings = ways[name].librdkafka()
        producer = confluent_kafka.Producer(settings)
        producer.produce(topic_name, b"hello")
        assert producer.flush(DEADLINE_S) == 0

        reading = {"group.id": topic_name, "enable.auto.commit": False}
        with closing(confluent_kafka.Consumer(settings | reading)) as consumer:
            consumer.assign([confluent_kafka.TopicPartition(topic_name, 0, 0)])
            assert consumer.poll(DEADLINE_S).value() == b"hello"

    def test_outlasts_its_login(self, ways, topic_name):
        producer, outcomes = confluent_kafka.Producer(ways["BRIEF"].librdkafka()), []

        def write():
            producer.produce(topic_name, b"x", on_delivery=lambda error, _: outcomes.append(error))
            assert producer.flush(DEADLINE_S) == 0

        write()  # The time counts from the login, however long that takes.
        until = time.monotonic() + 1.3 * BRIEF_LOGIN_MS / 1000
        while time.monotonic() < until:
            write()
        write()

        assert set(outcomes) == {None}

    @pytest.mark.parametrize("name", WRONG_PASSWORDS)
    def test_hears_of_a_wrong_password(self, ways, name):
        assert self.error(ways[name], "Authentication failed").code() == KafkaError._AUTHENTICATION

    @pytest.mark.usefixtures("ottla_only")
    @pytest.mark.parametrize("name", BAD_CERTIFICATES)
    def test_hears_of_a_bad_certificate(self, ways, name):
        error = self.error(ways[name], BAD_CERTIFICATES[name][0])

        assert error.code() in (KafkaError._SSL, KafkaError._TRANSPORT)

    def error(self, way, words):
        errors = []
        producer = confluent_kafka.Producer(way.librdkafka() | {"error_cb": errors.append})

        def reported():
            producer.poll(0.01)
            return [each for each in errors if words in each.str()]

        return wait_until(reported, repr(words), interval_s=0)[0]


class TestKafkaPython:
    @pytest.mark.parametrize("name", WELCOME)
    def test_writes_and_reads(self, ways, topic_name, name):
        settings = ways[name].kafka_python()
        with closing(kafka.KafkaProducer(**settings)) as producer:
            producer.send(topic_name, b"hello").get(DEADLINE_S)

        reading = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 1000 * DEADLINE_S}
        with closing(kafka.KafkaConsumer(topic_name, **reading, **settings)) as consumer:
            assert next(consumer).value == b"hello"

    @pytest.mark.parametrize("name", WRONG_PASSWORDS)
    def test_hears_of_a_wrong_password(self, ways, caplog, name):
        self.fail_until_logged(ways[name], caplog, "SaslAuthenticationFailedError")

    @pytest.mark.usefixtures("ottla_only")
    @pytest.mark.parametrize("name", BAD_CERTIFICATES)
    def test_hears_of_a_bad_certificate(self, ways, caplog, name):
        self.fail_until_logged(ways[name], caplog, BAD_CERTIFICATES[name][0])

    def fail_until_logged(self, way, caplog, words):
        """Whatever the reason, it only logs it, and tries again until its time is up."""
        limits_ms = itertools.count(100, 100)

        def logged():
            with pytest.raises(kafka.errors.KafkaTimeoutError):
                kafka.KafkaConsumer(bootstrap_timeout_ms=next(limits_ms), **way.kafka_python())
            return words in caplog.text

        wait_until(logged, repr(words), interval_s=0)


@pytest.fixture(scope="module")
def outcomes(shared_site, ways, tmp_path_factory):
    """Of the Java client, from one JVM, since each takes seconds to start."""
    directory = tmp_path_factory.mktemp("java")
    for name, way in ways.items():
        topic = shared_site.topic_of(ALICE.principal, f"User:{CAROL}")
        settings = way.java() | {"topic": topic.name}
        if name == "BRIEF":
            settings["repeat.login"] = "true"
        (directory / name).write_text(javaproperties.dumps(settings))
    printed = run_java(Path(__file__).with_name("RoundTrips.java"), *directory.iterdir())
    return dict(line.split("\t") for line in printed.splitlines())


@pytest.mark.system
class TestJava:
    @pytest.mark.parametrize("name", WELCOME)
    def test_writes_and_reads(self, outcomes, name):
        assert outcomes[name] == "hello"

    def test_repeats_its_login(self, outcomes):
        assert outcomes["BRIEF"] == "hello"

    @pytest.mark.parametrize("name", WRONG_PASSWORDS)
    def test_hears_of_a_wrong_password(self, outcomes, name):
        assert outcomes[name].startswith("SaslAuthenticationException: Authentication failed")

    @pytest.mark.parametrize("name", BAD_CERTIFICATES)
    def test_hears_of_a_bad_certificate(self, pytestconfig, outcomes, name):
        assert outcomes[name].startswith("SslAuthenticationException: ")
        if pytestconfig.getoption("broker") == "ottla":
            assert BAD_CERTIFICATES[name][1] in outcomes[name]
