"""franz-go, Sarama, kafka-go, KafkaJS and Java 0.11, each as a program of tests/applications.

All take the bootstrap address, then one of these commands. A message is a line of codec, key and
value, between tabs.

    produce TOPIC plain|idempotent          sends the messages of its input
    consume TOPICS GROUP COUNT FETCH_BYTES  prints committed messages, commits, and leaves
    copy SOURCE TARGET GROUP ENDING...      one transaction a message, to "commit" or "abort"
    fence TOPIC                             prints why a replaced producer cannot commit
    create TOPIC PARTITIONS RETENTION_MS
    describe TOPIC                          prints the numbers of partitions and replicas
    set-retention TOPIC RETENTION_MS
    delete TOPIC

Java 0.11 has no calls, or none that Kafka 4 serves, for the rest:

    retention TOPIC                         prints retention.ms
    grow TOPIC PARTITIONS
    position GROUP TOPIC                    prints the committed offset of partition 0
    delete-group GROUP

kafka-go writes no producer id, so it lacks `idempotent`, `copy` and `fence`.
"""

import subprocess
from pathlib import Path

from tests.applications import builds, jvm
from tests.clients.stock import Message
from tests.harness.jvm import LIGHT_JVM
from tests.harness.tools import require
from tests.harness.waiting import DEADLINE_S

KAFKA_GO = "kafka-go"
OLD_JAVA = "java-0.11"
MANY_BATCHES = 1_000_000


def _old_java():
    classpath = jvm.programs(Path(jvm.__file__).with_name("old_java"))
    logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [require("java"), *LIGHT_JVM, logging, "-cp", classpath, "OldClient"]


COMMANDS = {
    "franz-go": lambda: [builds.go_program("franz")],
    "sarama": lambda: [builds.go_program("sarama"), "default"],
    "sarama-newest": lambda: [builds.go_program("sarama"), "newest"],
    KAFKA_GO: lambda: [builds.go_program("kafkago")],
    "kafkajs": lambda: [require("node"), builds.kafkajs_program()],
    OLD_JAVA: _old_java,
}


class Program:
    def __init__(self, name, bootstrap):
        self.name = name
        self.codecs = ["none", "gzip", "snappy", "lz4", *([] if name == OLD_JAVA else ["zstd"])]
        self._command = [*COMMANDS[name](), bootstrap]

    def run(self, *words, stdin=""):
        """Run a command to a successful end, and return its lines."""
        command = [str(word) for word in (*self._command, *words)]
        result = subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=2 * DEADLINE_S
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def produce(self, topic_name, mode, messages):
        self.run(
            "produce", topic_name, mode, stdin="".join("\t".join(each) + "\n" for each in messages)
        )

    def consume(self, topic_names, group_id, count, fetch_bytes=MANY_BATCHES):
        lines = self.run("consume", ",".join(topic_names), group_id, count, fetch_bytes)
        return [Message(*line.split("\t")) for line in lines]
