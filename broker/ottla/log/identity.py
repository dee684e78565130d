"""Whose data a directory holds, and in which format. Nothing is touched before this is checked."""

from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import javaproperties

from ottla.config import BrokerConfig
from ottla.host.disk import Disk
from ottla.log.folder import FOLDER_NAME, uuid_from_text, uuid_to_text

IDENTITY = "meta.properties"
FORMAT_VERSION = 1
METADATA_DIRECTORY = "metadata"

_FORMAT_KEY = "ottla.format.version"


class DataDirectoryError(Exception):
    """The directory is not this broker's to use."""


@dataclass(frozen=True)
class Identity:
    node_id: int
    disk_id: UUID
    cluster_id: str | None

    def to_bytes(self) -> bytes:
        properties = {
            _FORMAT_KEY: str(FORMAT_VERSION),
            "node.id": str(self.node_id),
            "directory.id": uuid_to_text(self.disk_id),
        }
        if self.cluster_id is not None:
            properties["cluster.id"] = self.cluster_id
        return javaproperties.dumps(properties, timestamp=False).encode()


def stored_identity(disk: Disk, directory: Path) -> Identity | None:
    """None for a directory that holds no data yet."""
    path = directory / IDENTITY
    if not disk.exists(path):
        for name in disk.list_directory(directory):
            if name == METADATA_DIRECTORY or FOLDER_NAME.fullmatch(name):
                raise DataDirectoryError(
                    f"{directory} holds {name} but no {IDENTITY}, so whose data it is cannot be "
                    "told. Restore that file, or give this broker an empty directory."
                )
        return None
    return _parse(path, disk.read_file(path))


def read_identity(disk: Disk, config: BrokerConfig) -> Identity | None:
    """The same, for a broker that is to use the directory."""
    directory = config.log_dir
    if (identity := stored_identity(disk, directory)) is None:
        return None
    if identity.node_id != config.node_id:
        raise DataDirectoryError(
            f"{directory} belongs to broker {identity.node_id}, and this is broker {config.node_id}"
        )
    if config.cluster_id and identity.cluster_id not in (None, config.cluster_id):
        raise DataDirectoryError(
            f"{directory} belongs to cluster {identity.cluster_id}, and this broker to cluster "
            f"{config.cluster_id}"
        )
    return identity


def _parse(path: Path, data: bytes) -> Identity:
    try:
        properties = javaproperties.loads(data)
        if _FORMAT_KEY not in properties and "version" in properties:
            raise DataDirectoryError(
                f"{path} was written by Kafka, whose data Ottla cannot take over"
            )
        if (version := int(properties[_FORMAT_KEY])) != FORMAT_VERSION:
            raise DataDirectoryError(
                f"{path} is of format version {version}, and this Ottla reads version "
                f"{FORMAT_VERSION}: run a newer one"
            )
        disk_id = uuid_from_text(properties["directory.id"])
        return Identity(int(properties["node.id"]), disk_id, properties.get("cluster.id"))
    except (KeyError, ValueError) as error:
        raise DataDirectoryError(f"{path} is damaged: {error!r}") from error
