"""A thread that tells when a call to the disk holds the event loop, which then cannot tell."""

import asyncio
import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ottla.host import files
from ottla.host.disk import Disk

logger = logging.getLogger(__name__)


@contextmanager
def watch_loop(disk: Disk, limit_ms: int) -> Iterator[None]:
    loop, loop_thread = asyncio.get_running_loop(), threading.get_ident()
    ended, turned = threading.Event(), threading.Event()

    def current_disk_call() -> object:
        frames = traceback.walk_stack(sys._current_frames()[loop_thread])
        return next((each for each, _ in frames if each.f_code.co_filename == files.__file__), None)

    def watch() -> None:
        while not ended.wait(limit_ms / 3000):
            turned.clear()
            loop.call_soon_threadsafe(turned.set)
            if turned.wait(limit_ms / 3000):
                continue
            # The same frame before and after, since a loop that is only busy makes many calls.
            call = current_disk_call()
            if call and not turned.wait(limit_ms / 1500) and current_disk_call() is call:
                logger.error("The disk is hung: this broker stands still until a write returns")
                disk.has_blocked = True
                turned.wait()

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        turned.set()
