"""`ottla up`."""

import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import Parameter

from ottla.cli.actions import whole
from ottla.cli.assignments import parse_assignments
from ottla.cli.broker import warn_at_start
from ottla.cli.output import CommandError, count, say, warn
from ottla.cli.target import BOOTSTRAP_VARIABLE
from ottla.config import load_config
from ottla.config.broker_settings import DEFAULT_ADDRESS
from ottla.testing import ClusterError, LocalCluster

RESTART_DELAY_S = 5

_POLL_INTERVAL_S = 0.2


def up(
    *,
    brokers: Annotated[int | None, whole()] = None,
    data: Annotated[Path, Parameter(show_default=True)] = Path("ottla-data"),
    port: Annotated[int, Parameter(show_default=True), whole()] = DEFAULT_ADDRESS.port,
    http_port: Annotated[int, Parameter(show_default=True), whole()] = 9404,
    settings: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
) -> None:
    """Run a cluster on this machine until Ctrl-C.

    Args:
        brokers: How many. Left out: as many as the data directory has, or one.
        data: Where the cluster lives. The same directory brings the same cluster back.
        port: The first broker's port; the others follow it. 0 picks free ones.
        http_port: The same, for metrics and health.
        settings: KEY=VALUE for every broker, kept for later starts. KEY= takes it back.
    """
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    assignments = parse_assignments("--set", settings)
    try:
        with LocalCluster(brokers, assignments, data, port=port, http_port=http_port) as cluster:
            try:
                warn_at_start(load_config(cluster.brokers[0].config_path))
                _introduce(cluster, data)
                _supervise(cluster)
            except KeyboardInterrupt:
                say("Stopping.")
    except ClusterError as error:
        raise CommandError(str(error)) from None


def _introduce(cluster: LocalCluster, data: Path) -> None:
    first = cluster.brokers[0]
    is_default = first.address == DEFAULT_ADDRESS and BOOTSTRAP_VARIABLE not in os.environ
    target = "" if is_default else f" --bootstrap-server {first.address}"
    ottla = _own_command()
    say(f"Ottla is serving at {cluster.bootstrap}")
    say()
    say(f"  {count(len(cluster.brokers), 'broker')}, with data and logs in {data}")
    say(f"  Metrics at http://{first.http_address}/metrics")
    say()
    say("In another terminal, try:")
    say()
    say(f"  echo hello | {ottla} produce{target} --topic greetings")
    say(f"  {ottla} consume{target} --topic greetings --from-beginning --max-messages 1")
    say(f"  {ottla} topics{target} --describe --topic greetings")
    say()
    say("Ctrl-C stops the cluster and keeps its data.")


def _own_command() -> str:
    """What runs this program in another terminal, where its environment may not be active."""
    script = Path(sys.argv[0])
    if script.name != "ottla":
        return shlex.join([sys.executable, "-m", "ottla"])
    if sys.prefix == sys.base_prefix and shutil.which("ottla") == str(script):
        return "ottla"
    return shlex.quote(str(script))


def _supervise(cluster: LocalCluster) -> NoReturn:
    restart_at: dict[int, float] = {}
    while True:
        for broker in cluster.brokers:
            if broker.node_id not in restart_at:
                if death := broker.death:
                    warn(f"{death}; restarting it in {RESTART_DELAY_S} s")
                    restart_at[broker.node_id] = time.monotonic() + RESTART_DELAY_S
            elif time.monotonic() >= restart_at[broker.node_id]:
                del restart_at[broker.node_id]
                broker.start()
                say(f"Started broker {broker.node_id} again.")
        time.sleep(_POLL_INTERVAL_S)
