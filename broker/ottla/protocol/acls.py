"""The numbers in Kafka's ACLs. ANY and MATCH are for filters, and no ACL may have them."""

import enum

CLUSTER_NAME = "kafka-cluster"


class ResourceType(enum.IntEnum):
    ANY = 1
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class PatternType(enum.IntEnum):
    ANY = 1
    MATCH = 2  # In a filter: every pattern that covers the name.
    LITERAL = 3
    PREFIXED = 4


class Operation(enum.IntEnum):
    ANY = 1
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Permission(enum.IntEnum):
    ANY = 1
    DENY = 2
    ALLOW = 3


_SETTINGS = {Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS}
# What can be asked about each type of resource. Beside ALL, any other operation has no effect.
OPERATIONS_ON = {
    ResourceType.TOPIC: _SETTINGS
    | {Operation.READ, Operation.WRITE, Operation.CREATE, Operation.DELETE, Operation.ALTER},
    ResourceType.GROUP: _SETTINGS | {Operation.READ, Operation.DELETE},
    ResourceType.CLUSTER: _SETTINGS
    | {Operation.CREATE, Operation.ALTER, Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE},
    ResourceType.TRANSACTIONAL_ID: {
        Operation.DESCRIBE,
        Operation.WRITE,
        Operation.TWO_PHASE_COMMIT,
    },
}
