"""Which version of their protocol two brokers speak, so that releases can run side by side."""

from ottla.protocol.errors import ApiError, ErrorCode

Versions = tuple[int, int]  # The oldest and the newest that a broker speaks.

# A release that adds a message raises the newest, and sends it only where that was agreed.
PEER_VERSIONS: Versions = (1, 2)
FIRST_VERSION_WITH_HAND_OVER = 2


def agree(ours: Versions, theirs: Versions) -> int:
    """The newest that both speak, or ApiError in words for the caller's log."""
    version = min(ours[1], theirs[1])
    if version < max(ours[0], theirs[0]):
        raise ApiError(
            ErrorCode.UNSUPPORTED_VERSION,
            f"the peer protocol's versions {theirs[0]} to {theirs[1]} have none in common with "
            f"{ours[0]} to {ours[1]}: upgrade through a release that lies between the two",
        )
    return version
