"""`ottla broker`. It reads its own arguments, with argparse, to keep the broker's memory small."""

import argparse
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

from ottla.cli.assignments import parse_assignments
from ottla.cli.output import MISUSED, CommandError, warn
from ottla.config import BrokerConfig, load_config
from ottla.protocol.records import COMPILED

ORPHAN_GRACE_S = 10


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(message, MISUSED)


def broker(*arguments: str) -> NoReturn:
    """Run one broker from a server.properties file."""
    parser = _Parser(prog="ottla broker", description=broker.__doc__)
    parser.add_argument("file", type=Path, metavar="server.properties", help="Kafka's keys.")
    parser.add_argument(
        "--override",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="A setting that goes before the file's. May be repeated.",
    )
    parser.add_argument(
        "--stop-with-stdin",
        action="store_true",
        help="Stop when standard input closes, so as not to outlive a parent that holds it open.",
    )
    options = parser.parse_args(arguments)
    config = load_config(options.file, parse_assignments("--override", options.override))
    warn_at_start(config)
    if options.stop_with_stdin:
        threading.Thread(target=_stop_at_end_of_input, daemon=True).start()

    from ottla.server.process import run_broker  # The other commands have no use for it.

    sys.exit(run_broker(config))


def warn_at_start(config: BrokerConfig) -> None:
    for warning in config.warnings():
        warn(warning)
    if not COMPILED:  # pip hides the build's own warning.
        warn(
            "this installation is not compiled, so it takes records slowly: install it again with "
            "a C compiler and Python's headers (on Debian: gcc and python3-dev)"
        )


def _stop_at_end_of_input() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_GRACE_S)
    os.kill(os.getpid(), signal.SIGKILL)
