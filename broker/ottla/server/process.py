"""A broker as a real process: event loop, signals, logging and exit code."""

import asyncio
import gc
import logging
import os
import resource
import signal
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, NoReturn

import uvloop

from ottla.config import BrokerConfig
from ottla.host import Host
from ottla.host.clock import Clock
from ottla.host.collector import Freezer
from ottla.host.descriptors import descriptor_budget
from ottla.host.files import RealDisk
from ottla.host.memory import MemoryBudgets, memory_budgets, memory_limit_bytes
from ottla.host.sockets import SocketNetwork
from ottla.host.watchdog import watch_loop
from ottla.log.identity import DataDirectoryError
from ottla.raft.storage import MetadataLogError
from ottla.server import logs
from ottla.server.broker import Broker
from ottla.server.membership import Replaced

logger = logging.getLogger(__name__)

FEW_CONNECTIONS = 10_000
SPARE_DESCRIPTORS = 64  # For other brokers, HTTP and the process itself.
# Their messages say it all; anything else is a bug, and gets its traceback.
EXPLAINED = (DataDirectoryError, MetadataLogError, Replaced, OSError)


def run_broker(config: BrokerConfig) -> int:
    logs.configure(config)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS calls its limit infinite, and refuses that.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Clients must not use up the descriptors that the logs need.
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    sockets = files * 15 // 16 - descriptor_budget() - SPARE_DESCRIPTORS
    if 0 < sockets < min(config.max_connections, FEW_CONNECTIONS):
        logger.warning("The limit on open files allows only %d client connections", sockets)
    uvloop.run(_serve(config, sockets if sockets > 0 else None))
    return 0


async def _serve(config: BrokerConfig, most_sockets: int | None) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_on_unhandled)
    try:
        disk = RealDisk()
        memory = _memory_budgets(config)
        network = SocketNetwork(memory)
        broker = Broker(config, Host(Clock(), disk, network, Random(), memory))
        broker.listeners.most_sockets = most_sockets
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, broker.stop)
        http: AbstractAsyncContextManager[None] = nullcontext()
        if config.http_address is not None:
            from ottla.server.http import serve_http  # aiohttp is half of the start-up time.

            http = serve_http(broker, config.http_address)
        async with http:
            gc.freeze()  # What is loaded by now lives for ever: spare the collector walking it.
            gc.callbacks.append(Freezer(Clock(), partial(_replicas_opened, broker), disk.files))
            with watch_loop(disk, config.broker_session_timeout_ms):
                await broker.run()
        disk.close()
    except Exception as error:
        _abort(error)


def _memory_budgets(config: BrokerConfig) -> MemoryBudgets:
    memory = memory_budgets(memory_limit_bytes())
    if "queued.max.request.bytes" in config.properties:
        memory = replace(memory, buffers_bytes=config.queued_max_request_bytes)
    return memory


def _replicas_opened(broker: Broker) -> int:
    return 0 if broker.member is None else broker.member.replicas.opened


def _on_unhandled(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if "future" in context or "exception" not in context:
        # asyncio's own complaints, such as an outcome that nobody collected, broke nothing.
        logger.debug("%s", context["message"], exc_info=context.get("exception"))
    else:
        _abort(context["exception"])


def _abort(error: BaseException) -> NoReturn:
    """Stop at once, as a crash would. After a failed sync or a bug, no reply can be trusted."""
    if isinstance(error, EXPLAINED):
        logger.critical("Stopping: %s", error)
    else:
        logger.critical("Stopping on an internal error", exc_info=error)
    os._exit(1)
