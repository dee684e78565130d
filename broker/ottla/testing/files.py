"""The server.properties files of a local cluster, which are all that it remembers."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import javaproperties

from ottla.config import BrokerConfig, ConfigError
from ottla.config.broker import spellings_of
from ottla.config.properties import read_properties
from ottla.host.directories import lock, sync_directory
from ottla.testing.process import INTERNAL, PROPERTIES_FILE, ClusterError, LocalBroker

CLUSTER_ID_KEY = "ottla.cluster.id"

_SEEDS_KEY = "controller.quorum.voters"
_HEADER = "Written anew at each start. Other settings than ids, addresses and log.dirs are kept."


class ClusterFiles:
    def __init__(self, directory: Path, protocols: Mapping[str, str], held: ExitStack) -> None:
        """Take the directory for as long as `held` is open, and read what is there."""
        self.directory = directory
        self._protocols = protocols
        _lock(directory, held)
        self._saved = {
            int(path.parent.name): read_properties(path)
            for path in sorted(directory.glob(f"*/{PROPERTIES_FILE}"))
            if path.parent.name.isdecimal()
        }
        # By the seeds, so that a broker whose directory was removed still counts.
        self.size = max(
            (each.get(_SEEDS_KEY, "").count("@") for each in self._saved.values()), default=0
        )
        cluster_ids = {each.get(CLUSTER_ID_KEY) for each in self._saved.values()} - {None}
        if len(cluster_ids) > 1:
            raise ClusterError(f"{directory} holds brokers of different clusters")
        self.cluster_id = next(iter(cluster_ids), None)

    def write(self, settings: Mapping[LocalBroker, Mapping[str, str]]) -> None:
        """Write every broker's file, or none if a setting is wrong."""
        brokers = list(settings)
        contents = [self._properties(broker, brokers, settings[broker]) for broker in brokers]
        for properties in contents:
            BrokerConfig.from_properties(properties)
        for broker, properties in zip(brokers, contents, strict=True):
            _replace(broker.config_path, properties)

    def _properties(
        self, broker: LocalBroker, brokers: Sequence[LocalBroker], settings: Mapping[str, str]
    ) -> dict[str, str]:
        fixed = {
            "node.id": str(broker.node_id),
            CLUSTER_ID_KEY: self.cluster_id or "",
            "log.dirs": str(broker.data_dir),
            "listeners": ",".join(f"{name}://{each}" for name, each in broker.listeners.items()),
            "controller.listener.names": INTERNAL,
            _SEEDS_KEY: ",".join(f"{each.node_id}@{each.internal_address}" for each in brokers),
            "ottla.http.address": str(broker.http_address),
        }
        if self._protocols:
            fixed["listener.security.protocol.map"] = ",".join(
                f"{name}:{self._protocols.get(name, 'PLAINTEXT')}" for name in broker.listeners
            )
        for key in settings:
            if not fixed.keys().isdisjoint(spellings_of(key)):
                raise ConfigError(
                    f"{key} cannot be set: a local cluster chooses it for each broker"
                )
        # Forgetting a setting could cost data: think of a retention that was made longer.
        replaced = {spelling for key in (*fixed, *settings) for spelling in spellings_of(key)}
        saved = self._saved.get(broker.node_id) or self._common_settings()
        kept = {key: value for key, value in saved.items() if key not in replaced}
        return kept | {key: value for key, value in {**fixed, **settings}.items() if value}

    def _common_settings(self) -> dict[str, str]:
        """What a new broker starts from. One broker's own, such as its rack, are not for it."""
        first, *others = self._saved.values() or [{}]
        return {
            key: value
            for key, value in first.items()
            if all(each.get(key) == value for each in others)
        }


def _lock(directory: Path, held: ExitStack) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        held.callback(os.close, lock(directory))
    except BlockingIOError:
        raise ClusterError(f"a cluster is running on {directory} already") from None
    except OSError as error:
        raise ClusterError(f"cannot use {directory} as a directory: {error.strerror}") from None


def _replace(path: Path, properties: Mapping[str, str]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="ascii") as file:
        javaproperties.dump(properties, file, comments=_HEADER, timestamp=False, sort_keys=True)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_directory(path.parent)
