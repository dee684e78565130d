"""The broker's log, as text or JSON. Nothing that a client sends can forge a line or flood it."""

import json
import logging
from datetime import UTC, datetime

from ottla.config import BrokerConfig

MAX_MESSAGE_CHARS = 4000
LINES_PER_MINUTE = 60  # Of each kind that clients can cause at will.
_CAUSED_BY_CLIENTS = (
    "aiohttp",
    "ottla.api",
    "ottla.groups",
    "ottla.host",
    "ottla.server.accepted",
    "ottla.server.listeners",
    "ottla.transactions",
)


def configure(config: BrokerConfig) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Json(config.node_id) if config.log_format == "json" else Text())
    handler.addFilter(FloodGate())
    logging.basicConfig(level=config.log_level, handlers=[handler])
    logging.captureWarnings(True)


class Text(logging.Formatter):
    """Only a record's own first line starts at the margin."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{_time(record)} {record.levelname} {_message(record)}"]
        if record.exc_info:
            lines += (f"    {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(map(_printable, lines))


class Json(logging.Formatter):
    def __init__(self, node_id: int) -> None:
        super().__init__()
        self._node_id = node_id

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname,
            "logger": record.name,
            "broker": self._node_id,
            "message": _message(record),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class FloodGate(logging.Filter):
    """A kind of line is a place in the code. Its next line tells how many were left out."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[str, int], tuple[int, int]] = {}  # The minute, and the lines in it.

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(_CAUSED_BY_CLIENTS):
            return True
        kind, minute = (record.pathname, record.lineno), int(record.created // 60)
        last_minute, count = self._seen.get(kind, (minute, 0))
        if minute != last_minute:
            record.left_out, count = max(count - LINES_PER_MINUTE, 0), 0
        self._seen[kind] = minute, count + 1
        return count < LINES_PER_MINUTE


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _message(record: logging.LogRecord) -> str:
    message = record.getMessage()
    if len(message) > MAX_MESSAGE_CHARS:
        # From the middle, since the reason comes last.
        message = f"{message[: MAX_MESSAGE_CHARS // 2]}...{message[-MAX_MESSAGE_CHARS // 2 :]}"
    if left_out := getattr(record, "left_out", 0):
        message += f" ({left_out} earlier lines like this were left out)"
    return message


def _printable(line: str) -> str:
    """Escapes line breaks of every sort, and what would steer a terminal."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in line)
