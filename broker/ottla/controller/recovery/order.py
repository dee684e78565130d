"""What a person has asked a broker to do at its next start, as a file in its data directory."""

import logging
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import msgspec

from ottla.host.disk import Disk
from ottla.log.identity import METADATA_DIRECTORY

logger = logging.getLogger(__name__)


class Order(msgspec.Struct, frozen=True):
    id: UUID
    lost: tuple[int, ...]
    # It holds only for the metadata that the person was shown, or a forgotten one could strike.
    tip: tuple[int, int]
    elect_behind: bool = False
    refusal: str | None = None  # Why the broker did not carry it out.


class OrderFile:
    def __init__(self, disk: Disk, data_directory: Path) -> None:
        self._disk = disk
        self._path = data_directory / METADATA_DIRECTORY / "recovery.order"

    def read(self) -> Order | None:
        try:
            return msgspec.json.decode(self._disk.read_file(self._path), type=Order)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            logger.warning("Passing over %s, which is damaged: %s", self._path, error)
            return None

    async def write(self, order: Order) -> None:
        await self._disk.replace(self._path, msgspec.json.encode(order) + b"\n")

    async def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._disk.remove(self._path)
        await self._disk.sync((), [self._path.parent])
