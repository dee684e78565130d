"""DescribeUserScramCredentials and AlterUserScramCredentials."""

from ottla.api.forwarding import Forwarder, refuse
from ottla.api.route import Call, Route
from ottla.metadata.changes import EditCredential
from ottla.metadata.records import ScramCredential
from ottla.metadata.view import MetadataView
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages import alter_user_scram_credentials as altering
from ottla.protocol.messages import describe_user_scram_credentials as describing
from ottla.protocol.scram import MAX_ITERATIONS, MIN_ITERATIONS, Mechanism, keys_of
from ottla.security.acls import Op

MAX_FIELD_LENGTH = 1024

Alteration = altering.ScramCredentialDeletion | altering.ScramCredentialUpsertion


class Users:
    def __init__(self, view: MetadataView, forwarder: Forwarder) -> None:
        self._view = view
        self._forwarder = forwarder

    def routes(self) -> list[Route]:
        return [
            Route(describing.DescribeUserScramCredentialsRequest, range(1), self._describe),
            Route(altering.AlterUserScramCredentialsRequest, range(1), self._alter),
        ]

    async def _describe(
        self, call: Call, request: describing.DescribeUserScramCredentialsRequest
    ) -> describing.DescribeUserScramCredentialsResponse:
        response = describing.DescribeUserScramCredentialsResponse(error_message=None)
        mentions = await call.pace.mentions(request.users or (), lambda user: user.name)
        try:
            call.access.require_grant(Op.DESCRIBE)
        except ApiError as error:
            response.results = [
                refuse(describing.DescribeUserScramCredentialsResult(user=name), error)
                async for name in call.pace.over(mentions)
            ]
            return refuse(response, error)
        await call.pace.expect(len(mentions or self._view.image.credentials))
        credentials = self._view.image.credentials if mentions else {**self._view.image.credentials}
        async for name in call.pace.over(mentions or {user: None for user, _ in credentials}):
            result = describing.DescribeUserScramCredentialsResult(user=name, error_message=None)
            infos = [
                describing.CredentialInfo(mechanism=mechanism, iterations=known.iterations)
                for mechanism in Mechanism
                if (known := credentials.get((name, mechanism)))
            ]
            if mentions[name] > 1:
                refuse(result, _named_twice())
            elif not infos:
                refuse(result, ApiError(ErrorCode.RESOURCE_NOT_FOUND, "There is no such user."))
            else:
                result.credential_infos = infos
            response.results.append(result)
        return response

    async def _alter(
        self, call: Call, request: altering.AlterUserScramCredentialsRequest
    ) -> altering.AlterUserScramCredentialsResponse:
        asked: list[Alteration] = [*request.deletions, *request.upsertions]
        mentions = await call.pace.mentions(asked, lambda each: each.name)
        by_user = {each.name: each async for each in call.pace.over(asked)}

        def translate(alteration: Alteration) -> EditCredential:
            call.access.require_grant(Op.ALTER)
            if mentions[alteration.name] > 1:
                raise _named_twice()
            return _checked(alteration)

        results = [
            altering.AlterUserScramCredentialsResult(user=name)
            async for name in call.pace.over(by_user)
        ]
        await self._forwarder.make(call, results, list(by_user.values()), translate)
        return altering.AlterUserScramCredentialsResponse(results=results)


def _checked(alteration: Alteration) -> EditCredential:
    name = alteration.name
    if not 0 < len(name) <= MAX_FIELD_LENGTH:
        raise _unacceptable(f"A user's name has from 1 to {MAX_FIELD_LENGTH} characters.")
    if alteration.mechanism not in list(Mechanism):
        raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "There is no such SCRAM mechanism.")
    mechanism = Mechanism(alteration.mechanism)
    if isinstance(alteration, altering.ScramCredentialDeletion):
        return EditCredential(name, mechanism, None)
    if not MIN_ITERATIONS <= alteration.iterations <= MAX_ITERATIONS:
        raise _unacceptable(f"Iterations must be from {MIN_ITERATIONS} to {MAX_ITERATIONS}.")
    if not 0 < len(alteration.salt) <= MAX_FIELD_LENGTH or not alteration.salted_password:
        raise _unacceptable("A credential needs a salt and a salted password.")
    keys = keys_of(mechanism, alteration.salted_password)
    credential = ScramCredential(bytes(alteration.salt), *keys, alteration.iterations)
    return EditCredential(name, mechanism, credential)


def _named_twice() -> ApiError:
    return ApiError(ErrorCode.DUPLICATE_RESOURCE, "The request names this user twice.")


def _unacceptable(message: str) -> ApiError:
    return ApiError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
