"""SCRAM credentials. A password never leaves this process: the broker gets it salted and hashed."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ottla.client.admin.outcomes import check, error_of
from ottla.client.admin.routing import Router
from ottla.client.connection import KafkaConnection
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from ottla.protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsRequest,
    UserName,
)
from ottla.protocol.scram import Mechanism, salt_password

DEFAULT_ITERATIONS = 4096

_SALT_BYTES = 32


class Credential(NamedTuple):
    mechanism: Mechanism
    iterations: int
    salt: bytes
    salted_password: bytes

    @classmethod
    def of(
        cls,
        password: str,
        mechanism: Mechanism = Mechanism.SHA_512,
        iterations: int = DEFAULT_ITERATIONS,
        salt: bytes | None = None,
    ) -> "Credential":
        """The salt is random unless given."""
        salt = salt or os.urandom(_SALT_BYTES)
        salted = salt_password(mechanism, password.encode(), salt, iterations)
        return cls(mechanism, iterations, salt, salted)

    def __repr__(self) -> str:
        return f"Credential({self.mechanism.sasl_name})"  # The rest is enough to log in with.


class UserCalls(Router):
    async def describe_users(
        self, names: Sequence[str] | None = None
    ) -> dict[str, dict[Mechanism, int]]:
        """The iterations of each credential of those named users that have one, or of all."""
        if names is not None and not names:
            return {}  # On the wire, none means all.
        users = None if names is None else [UserName(name=name) for name in dict.fromkeys(names)]

        async def attempt(broker: KafkaConnection) -> dict[str, dict[Mechanism, int]]:
            response = await broker.request(DescribeUserScramCredentialsRequest(users=users))
            check(response.error_code, response.error_message)
            found = {}
            for user in sorted(response.results, key=lambda each: each.user):
                if user.error_code != ErrorCode.RESOURCE_NOT_FOUND:
                    check(user.error_code, user.error_message)
                    found[user.user] = {
                        Mechanism(each.mechanism): each.iterations for each in user.credential_infos
                    }
            return found

        return await self._ask(attempt)

    async def set_credentials(
        self, credentials: Mapping[str, Credential]
    ) -> dict[str, ApiError | None]:
        """One for each user, since Kafka refuses two changes to one user in a request."""

        async def ask(broker: KafkaConnection, users: list[str]) -> dict[str, ApiError | None]:
            upsertions = [
                ScramCredentialUpsertion(name=user, **credentials[user]._asdict()) for user in users
            ]
            return await _alter(broker, AlterUserScramCredentialsRequest(upsertions=upsertions))

        return await self._ask_about(credentials, ask)

    async def delete_credentials(
        self, users: Iterable[str], mechanism: Mechanism
    ) -> dict[str, ApiError | None]:
        """A credential that is not there counts as deleted."""

        async def ask(broker: KafkaConnection, some: list[str]) -> dict[str, ApiError | None]:
            deletions = [ScramCredentialDeletion(name=user, mechanism=mechanism) for user in some]
            errors = await _alter(broker, AlterUserScramCredentialsRequest(deletions=deletions))
            return {
                user: None if error and error.code is ErrorCode.RESOURCE_NOT_FOUND else error
                for user, error in errors.items()
            }

        return await self._ask_about(users, ask)


async def _alter(
    broker: KafkaConnection, request: AlterUserScramCredentialsRequest
) -> dict[str, ApiError | None]:
    response = await broker.request(request)
    return {each.user: error_of(each.error_code, each.error_message) for each in response.results}
