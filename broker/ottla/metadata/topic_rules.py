"""What a topic may be called, and how many copies it has unless it says."""

import re

from ottla.protocol.errors import ApiError, ErrorCode

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = (OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "__share_group_state")
KAFKA_METADATA_TOPIC = "__cluster_metadata"
MAX_PARTITIONS_AT_ONCE = 10_000
MAX_NAME_LENGTH = 249

_LEGAL = re.compile(r"[A-Za-z0-9._-]+")


def default_replication_factor(cluster_size: int) -> int:
    return min(3, cluster_size)


def check_topic_name(name: str) -> None:
    """Kafka's rules, which also make a name safe as that of a directory."""
    if not name:
        problem = "it is empty"
    elif name in (".", ".."):
        problem = f"it cannot be {name!r}"
    elif len(name) > MAX_NAME_LENGTH:
        problem = f"it is longer than {MAX_NAME_LENGTH} characters"
    elif not _LEGAL.fullmatch(name):
        problem = f"{name!r} has a character other than ASCII letters, digits, '.', '_' and '-'"
    else:
        return
    raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"The topic name is invalid: {problem}.")


def collision_key(name: str) -> str:
    """Kafka refuses names that differ only in '.' and '_', since metrics mix them up."""
    return name.replace(".", "_")


def check_partitions_at_once(count: int) -> None:
    if count > MAX_PARTITIONS_AT_ONCE:
        message = f"One request may create at most {MAX_PARTITIONS_AT_ONCE} partitions."
        raise ApiError(ErrorCode.POLICY_VIOLATION, message)
