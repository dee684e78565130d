"""What the sample of format 1 holds. Neither this nor the sample may ever change."""

from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

SAMPLE = Path(__file__).with_name("format-1.tar.gz")
STATES = ("killed", "stopped")

LONG_AGO_MS = 1_000_000_000_000  # So that a topic which loses its settings loses its records too.
FOR_EVER = {"retention.ms": "-1"}
TOPICS = {
    "orders": (3, FOR_EVER | {"internal.segment.bytes": "400", "index.interval.bytes": "100"}),
    "prices": (1, {"cleanup.policy": "compact", "internal.segment.bytes": "400"}),
    "payments": (1, FOR_EVER),
    "trimmed": (1, FOR_EVER),
    "unused": (2, FOR_EVER),
}
DELETED_TOPIC = "mistake"
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

# By partition: key, value, headers and timestamp. The third partition was added later.
ORDERS = {
    index: [
        (b"order %d" % n, b"tea " * n, [("shop", b"%d" % index)], LONG_AGO_MS + n)
        for n in range(2 * len(CODECS))
    ]
    for index in range(3)
}
PRICES_WRITTEN = [
    *((b"item %d" % (n % 4), b"%d" % n) for n in range(24)),
    (b"item 0", None),
    *((b"filler", b"%d" % n) for n in range(8)),
]
PRICES = {b"item 1": b"21", b"item 2": b"22", b"item 3": b"23", b"filler": b"7"}
TRIMMED, TRIMMED_START = [b"%d" % n for n in range(5)], 3

TRANSACTIONAL_ID = "till"
COMMITTED, ABORTED, OPEN, BEHIND_THE_OPEN = b"committed", b"aborted", b"open", b"plain"

# The protocol, and the offset committed for each partition of orders.
GROUPS = {"billing": ("classic", [3, 4, 5]), "shipping": ("consumer", [6, 7, 8])}
LEDGER_GROUP, LEDGER_OFFSET, LEDGER_PENDING_OFFSET = "ledger", 2, 9  # Sent in transactions.

# The first of each pair is in the metadata snapshot, and the second in the entries after it.
USERS = {"anna": "SCRAM-SHA-256", "ben": "SCRAM-SHA-512"}
PASSWORD = "a password"
ACLS = [
    AclBinding(
        ResourceType.TOPIC, name, pattern, f"User:{user}", "*", operation, AclPermissionType.ALLOW
    )
    for user, name, pattern, operation in (
        ("anna", "orders", ResourcePatternType.LITERAL, AclOperation.READ),
        ("ben", "pay", ResourcePatternType.PREFIXED, AclOperation.WRITE),
    )
]
QUOTAS = {"anna": "producer_byte_rate=1048576", "ben": "consumer_byte_rate=2097152"}
BROKER_SETTINGS = {"log.retention.bytes": "123456789", "message.max.bytes": "2000000"}
GROUP_SETTINGS = {"consumer.session.timeout.ms": "50000"}
