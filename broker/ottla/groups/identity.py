"""Whether a request comes from a member, under either protocol."""

from collections.abc import Container, Mapping

from ottla.protocol.errors import ApiError, ErrorCode


def check_identity(
    member_id: str,
    instance_id: str | None,
    member_ids: Container[str],
    id_by_instance: Mapping[str, str],
) -> None:
    """A static member is known by its instance id, under which a successor fences it (KIP-345)."""
    known_id = member_id if instance_id is None else id_by_instance.get(instance_id)
    if known_id not in member_ids:
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, "The group has no such member.")
    if known_id != member_id:
        raise ApiError(ErrorCode.FENCED_INSTANCE_ID, "Another member has this instance id now.")
