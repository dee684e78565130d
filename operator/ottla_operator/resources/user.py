"""The KafkaUser resource, with Strimzi's field names."""

from typing import Annotated, Literal

from msgspec import Meta

from ottla_operator.resources.conditions import Status
from ottla_operator.resources.dependent import ClusterRefField, named_cluster
from ottla_operator.resources.objects import Metadata, Model, Ref, rules

MAX_COMMON_NAME_LENGTH = 64  # RFC 5280.
MAX_RULES = 1000

RULES = rules(
    (
        "!has(self.spec) || !has(self.spec.authentication) || "
        "self.spec.authentication.type == 'scram-sha-512' || "
        f"size(self.metadata.name) <= {MAX_COMMON_NAME_LENGTH}",
        f"metadata.name: a certificate holds a name of up to {MAX_COMMON_NAME_LENGTH} characters",
    )
)

Operation = Literal[
    "All",
    "Alter",
    "AlterConfigs",
    "ClusterAction",
    "Create",
    "Delete",
    "Describe",
    "DescribeConfigs",
    "IdempotentWrite",
    "Read",
    "Write",
]


class SecretKeyRef(Model, frozen=True, kw_only=True):
    name: Annotated[
        str,
        Meta(
            pattern="^[a-z0-9][-.a-z0-9]*$",
            max_length=253,
            description="A Secret in this namespace, with another name than this resource's.",
        ),
    ]
    key: Annotated[str, Meta(min_length=1, description="The key that holds the password.")]


class PasswordSource(Model, frozen=True, kw_only=True):
    secret_key_ref: Annotated[SecretKeyRef, Meta(description="A key of a Secret.")]


class Password(Model, frozen=True, kw_only=True):
    value_from: Annotated[PasswordSource, Meta(description="Where the password is.")]


class Authentication(Model, frozen=True, kw_only=True):
    type: Annotated[
        Literal["scram-sha-512", "tls", "tls-external"],
        Meta(
            description="scram-sha-512: a password, for the principal User:<name>. tls: a "
            "certificate from the cluster's CA, for User:CN=<name>. tls-external: that principal, "
            "with a certificate that you issue, and no Secret."
        ),
    ]
    password: Annotated[
        Password | None, Meta(description="For scram-sha-512. Left out: one is generated.")
    ] = None


class AclResource(Model, frozen=True, kw_only=True):
    type: Annotated[
        Literal["topic", "group", "cluster", "transactionalId"],
        Meta(description="What kind of thing."),
    ]
    name: Annotated[
        Annotated[str, Meta(min_length=1, max_length=1000)] | None,
        Meta(description="Its name or prefix, or * for all. The cluster has none."),
    ] = None
    pattern_type: Annotated[
        Literal["literal", "prefix"], Meta(description="How the name is matched.")
    ] = "literal"


class AclRule(Model, frozen=True, kw_only=True):
    type: Annotated[Literal["allow", "deny"], Meta(description="A deny beats an allow.")] = "allow"
    resource: Annotated[
        AclResource,
        Meta(
            description="What the rule is about.",
            extra_json_schema=rules(
                ("self.type == 'cluster' || has(self.name)", "name is needed; * means all")
            ),
        ),
    ]
    operations: Annotated[
        tuple[Operation, ...], Meta(max_length=20, description="Kafka's operations.")
    ] = ()
    operation: Annotated[
        Operation | None, Meta(description="One operation, as older Strimzi manifests write it.")
    ] = None
    host: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=64,
            description="The client's IP address, a network such as 10.0.0.0/8, or *.",
        ),
    ] = "*"


class Authorization(Model, frozen=True, kw_only=True):
    type: Annotated[Literal["simple"], Meta(description="Kafka's ACLs.")] = "simple"
    acls: Annotated[
        tuple[
            Annotated[
                AclRule,
                Meta(
                    extra_json_schema=rules(
                        (
                            "has(self.operation) != "
                            "(has(self.operations) && size(self.operations) > 0)",
                            "write one or more operations, such as operations: [Read]",
                        )
                    )
                ),
            ],
            ...,
        ],
        Meta(max_length=MAX_RULES, description="All of this user's ACLs. Others are removed."),
    ] = ()


# Kafka carries a quota as a double, which holds whole numbers up to this.
_Rate = Annotated[int, Meta(ge=1, le=2**53)]


class Quotas(Model, frozen=True, kw_only=True):
    producer_byte_rate: Annotated[
        _Rate | None, Meta(description="Bytes a second that each broker takes from this user.")
    ] = None
    consumer_byte_rate: Annotated[
        _Rate | None, Meta(description="Bytes a second that each broker sends to this user.")
    ] = None
    request_percentage: Annotated[
        _Rate | None, Meta(description="The percentage of each broker's time.")
    ] = None
    controller_mutation_rate: Annotated[
        Annotated[float, Meta(ge=0.001)] | None,
        Meta(description="Partitions a second that this user may create or delete."),
    ] = None


class UserSpec(Model, frozen=True, kw_only=True):
    cluster_ref: ClusterRefField = None
    authentication: Annotated[
        Authentication | None,
        Meta(
            description="How the user logs in. Left out: as User:<name>, with credentials made "
            "some other way.",
            extra_json_schema=rules(
                (
                    "self.type == 'scram-sha-512' || !has(self.password)",
                    "only the type scram-sha-512 has a password",
                )
            ),
        ),
    ] = None
    authorization: Annotated[
        Authorization, Meta(description="What the user may do. Left out: nothing.")
    ] = Authorization()
    quotas: Annotated[
        Quotas, Meta(description="The user's limits. Left out: the cluster's defaults.")
    ] = Quotas()


class UserStatus(Status, frozen=True, kw_only=True):
    username: Annotated[str | None, Meta(description="The user's name in Kafka.")] = None
    cluster_name: Annotated[str | None, Meta(description="The cluster that has the user.")] = None
    secret: Annotated[
        str | None, Meta(description="The Secret with the credentials and client settings.")
    ] = None
    password_version: Annotated[
        str | None, Meta(description="Changes when the brokers are given another password.")
    ] = None


class KafkaUser(Model, frozen=True, kw_only=True):
    """A user of a KafkaCluster, with its ACLs and quotas. Deleting it revokes them all."""

    metadata: Metadata
    spec: Annotated[UserSpec, Meta(description="The user that is wanted.")] = UserSpec()
    status: Annotated[UserStatus, Meta(description="The user as it is.")] = UserStatus()

    @property
    def cluster(self) -> Ref:
        return named_cluster(self.metadata, self.spec.cluster_ref)

    @property
    def login(self) -> str | None:
        return None if self.spec.authentication is None else self.spec.authentication.type

    @property
    def username(self) -> str:
        """No resource's name has a capital, a comma or an equals sign.

        So it cannot spell ANONYMOUS, another's certificate, or the subject of a broker or admin.
        """
        name = self.metadata.name
        return f"CN={name}" if self.login in ("tls", "tls-external") else name
