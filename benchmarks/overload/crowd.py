"""Many connections that all send their requests at once.

Stock clients would spend more on each reply than a broker does, so these only read the bytes.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.clients import BenchmarkError
from ottla.host.network import Address
from ottla.protocol.frames import decode_response, encode_request

TIMEOUT_S = 900
# Replies to one request differ in little but errors, so one of each size is decoded and checked.
Check = Callable[[Any], bool]


def ask_together(
    address: Address,
    requests: Sequence[Any],
    is_right: Check,
    *,
    rounds: int = 1,
    version: int | None = None,
) -> None:
    """Send each request `rounds` times on a connection of its own. All must be of one type."""
    request_type = type(requests[0])
    version = request_type.VERSIONS[-1] if version is None else version
    distinct = {id(request): request for request in requests}
    frames = {key: encode_request(each, version, 0, "crowd") for key, each in distinct.items()}
    replies = asyncio.run(_exchange(address, [frames[id(each)] for each in requests], rounds))
    for reply in replies:
        if not is_right(decode_response(request_type, version, reply)[1]):
            raise BenchmarkError(f"a reply to {request_type.__name__} is wrong, or an error")


async def _exchange(address: Address, frames: list[bytes], rounds: int) -> list[bytes]:
    replies: dict[int, bytes] = {}

    async def ask(frame: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            for _ in range(rounds):
                writer.write(frame)
                reply = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                replies[len(reply)] = reply
        except asyncio.IncompleteReadError:
            raise BenchmarkError("the broker closed a client's connection") from None
        finally:
            writer.close()

    async with asyncio.timeout(TIMEOUT_S):
        streams = [await asyncio.open_connection(*address, limit=1 << 20) for _ in frames]
        await asyncio.gather(
            *(ask(frame, *stream) for frame, stream in zip(frames, streams, strict=True))
        )
    return list(replies.values())
