"""Kafka's broker keys that Ottla has no setting for.

One that only tunes something which Ottla lacks is let through, so that a Kafka user's file starts.
One that asks for protection, for data to be somewhere else, or for clients to be answered in
another way, stops the start.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from ottla.config.kinds import LONG_MAX
from ottla.config.table import ConfigError, quoted
from ottla.host.tls import HOW_TO_CONVERT


class Refusal(NamedTuple):
    patterns: str
    reason: str
    harmless: tuple[str, ...] = ("",)  # Values that ask for nothing: lower case, without spaces.
    harmful: tuple[str, ...] = ()  # If there are any, every other value is harmless.

    def lets_through(self, value: str) -> bool:
        value = "".join(value.lower().split()).strip("\"'[]")
        return value not in self.harmful if self.harmful else value in self.harmless


REFUSALS = (
    Refusal(
        "ssl.keystore.password ssl.truststore.password "
        "listener.name.*.ssl.keystore.password listener.name.*.ssl.truststore.password",
        f"only PEM is read, which has no such password: {HOW_TO_CONVERT}",
    ),
    Refusal(
        "ssl.cipher.suites listener.name.*.ssl.cipher.suites",
        "the ciphers are those that Python chooses from OpenSSL's",
    ),
    Refusal("delegation.token.secret.key delegation.token.master.key", "Ottla has no such tokens"),
    Refusal(
        "create.topic.policy.class.name alter.config.policy.class.name "
        "client.quota.callback.class config.providers* security.providers "
        "*ssl.engine.factory.class *.callback.handler.class *sasl.login.class",
        "Ottla cannot load Java classes",
    ),
    Refusal(
        "*principal.builder.class",
        "Ottla cannot load Java classes, but has ssl.principal.mapping.rules",
        ("", "org.apache.kafka.common.security.authenticator.defaultkafkaprincipalbuilder"),
    ),
    Refusal(
        "max.connections.per.ip* *max.connection.creation.rate listener.name.*.max.connections",
        "Ottla limits connections by max.connections only",
        ("", "2147483647"),
    ),
    Refusal(
        "quota.producer.default quota.consumer.default",
        "set the quota on the running cluster, with `ottla configs --client-defaults`",
        ("", str(LONG_MAX)),
    ),
    Refusal(
        "log.message.timestamp.difference.max.ms",
        "write log.message.timestamp.before.max.ms and log.message.timestamp.after.max.ms",
        ("", str(LONG_MAX)),
    ),
    Refusal("remote.log.storage.system.enable", "Ottla has no remote storage", ("false",)),
    Refusal(
        "transaction.two.phase.commit.enable", "Ottla has no two-phase commit", harmful=("true",)
    ),
    Refusal(
        "transaction.partition.verification.enable",
        "Ottla always verifies, or a late write could leave a transaction open for ever",
        harmful=("false",),
    ),
    Refusal(
        "log.cleaner.threads",
        "to stop compaction, write log.cleaner.enable=false in the file",
        harmful=("0",),
    ),
    Refusal("metadata.log.dir cordoned.log.dirs", "Ottla keeps everything in log.dirs"),
    Refusal(
        "process.roles",
        "every Ottla node is both broker and controller",
        ("broker,controller", "controller,broker"),
    ),
)

# No pattern may come close to a key that has an effect, or it would hide a misspelling of it.
WITHOUT_EFFECT = {
    "The JVM's threads, queues and buffers": """
        num.network.threads listener.name.*.num.network.threads num.io.threads background.threads
        num.replica.alter.log.dirs.threads num.recovery.threads.per.data.dir num.replica.fetchers
        queued.max.requests
        *.purgatory.purge.interval.requests socket.send.buffer.bytes socket.receive.buffer.bytes
        socket.listen.backlog.size socket.connection.setup.* replica.socket.*
        controller.socket.timeout.ms offsets.load.buffer.size group.coordinator.*threads
        group.coordinator.append.linger.ms group.coordinator.cached.buffer.max.bytes
        """,
    "Java's security providers, and other ways to log in": """
        *ssl.protocol *ssl.provider *ssl.keymanager.algorithm *ssl.trustmanager.algorithm
        *ssl.secure.random.implementation ssl.allow.*.changes *sasl.kerberos.* *sasl.oauthbearer.*
        *sasl.login.* sasl.mechanism.inter.broker.protocol sasl.mechanism.controller.protocol
        """,
    "Java's metrics": """
        metric.reporters metrics.* kafka.metrics.* telemetry.max.bytes auto.include.jmx.reporter
        kafka.csv.metrics.* controller.performance.*
        """,
    "ZooKeeper and older brokers": """
        zookeeper.* broker.id.generation.enable reserved.broker.max.id
        inter.broker.protocol.version log.message.format.version log.message.downconversion.enable
        controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms
        offsets.commit.required.acks control.plane.listener.name password.encoder.*
        replica.lag.max.messages controller.message.queue.size group.coordinator.new.enable
        """,
    "What Ottla arranges by itself": """
        inter.broker.listener.name security.inter.broker.protocol early.start.listeners
        initial.broker.registration.timeout.ms producer.id.expiration.check.interval.ms
        unclean.leader.election.interval.ms
        request.timeout.ms controller.quorum.append.linger.ms controller.quorum.auto.join.enable
        controller.quorum.election.backoff.max.ms controller.quorum.fetch.*
        controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms metadata.log.max.*
        metadata.log.segment.* metadata.max.* replica.fetch.backoff.ms replica.fetch.min.bytes
        *.checkpoint.interval.ms log.dir.failure.timeout.ms
        log.cleaner.dedupe.buffer.size log.cleaner.io.* add.partitions.to.txn.*
        transaction.state.log.load.buffer.size *replication.quota.window.* internal.metadata.*
        group.consumer.assignor.offload.enable group.consumer.regex.refresh.interval.ms
        controller.quorum.retry.backoff.max.ms eligible.leader.replicas.enable
        log.initial.task.delay.ms server.max.startup.time.ms
        """,
    "Features that Ottla lacks": """
        group.share.* group.streams.* share.*
        errors.deadletterqueue.* remote.* leader.imbalance.per.broker.percentage
        follower.fetch.last.tiered.offset.enable delegation.token.* unstable.*.versions.enable
        """,
    "Confluent's additions, of which any other stops the start": """
        confluent.support.* confluent.license* confluent.metrics.* confluent.telemetry.*
        confluent.reporters.* confluent.balancer.* confluent.cluster.link.enable
        confluent.*.replication.factor confluent.*.topic.replicas
        """,
}

IGNORED_KEYS = [key for group in WITHOUT_EFFECT.values() for key in group.split() if "*" not in key]

# Kafka's defaults, in lower case, which generated files spell out although no listener uses them.
UNUSABLE_DEFAULTS = {
    "ssl.keystore.type": "jks",
    "ssl.truststore.type": "jks",
    "sasl.enabled.mechanisms": "gssapi",
}


def is_ignorable(key: str, value: str) -> bool:
    """Whether `key` is one of Kafka's and can be left without effect. Raises if it must not be."""
    for refusal in REFUSALS:
        if _matches(key, [refusal.patterns]):
            if refusal.lets_through(value):
                return True
            # The value stays out of the message, since it may be a password.
            raise ConfigError(f"{quoted(key)} cannot be honoured: {refusal.reason}")
    if _matches(key, WITHOUT_EFFECT.values()):
        return True
    if key.startswith("confluent."):  # It may ask for protection, and is no misspelling of ours.
        raise ConfigError(f"{quoted(key)} cannot be honoured: only Confluent's broker has it")
    return False


def _matches(key: str, groups: Iterable[str]) -> bool:
    return key.isprintable() and any(
        fnmatchcase(key, pattern) for group in groups for pattern in group.split()
    )
