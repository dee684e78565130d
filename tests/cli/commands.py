"""Running `ottla` as a person would: as a process, judged by what it prints and its exit status."""

import contextlib
import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from unittest import mock

import psutil
import pytest

from ottla.cli import main
from tests.harness.waiting import DEADLINE_S, wait_until

OTTLA = (sys.executable, "-m", "ottla")
ANY_PORTS = ("--port", 0, "--http-port", 0)


def ottla(*arguments, stdin=b"", **variables):
    return subprocess.run(
        [*OTTLA, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        timeout=DEADLINE_S,
        env=os.environ | variables,
    )


def shell(line, directory=None, stdin=b"", **variables):
    """A line as it is typed, with this environment active."""
    path = os.pathsep.join((os.path.dirname(sys.executable), os.environ["PATH"]))
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        cwd=directory,
        input=stdin,
        capture_output=True,
        timeout=DEADLINE_S,
        env=os.environ | {"PATH": path} | variables,
    )


def ottla_here(*arguments, stdin=b"", **variables):
    """The same within this process, which saves half a second. Not for reading records."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", write_through=True)
        for name, data in {"stdin": stdin, "stdout": b"", "stderr": b""}.items()
    }
    argv = ["ottla", *map(str, arguments)]
    with (
        mock.patch.multiple(sys, argv=argv, **streams),
        mock.patch.dict(os.environ, variables),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    printed = (streams[name].buffer.getvalue() for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(argv, ended.value.code, *printed)


def on_a_terminal(*arguments):
    """All that a command which succeeds writes to a terminal."""
    screen, terminal = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "120", "LANG": "C.UTF-8"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen([*OTTLA, *map(str, arguments)], env=environment, **streams)
    os.close(terminal)
    shown = b""
    try:
        with contextlib.suppress(OSError):  # Linux's way to end a terminal's output.
            while select.select([screen], [], [], DEADLINE_S)[0] and (
                more := os.read(screen, 4096)
            ):
                shown += more
        assert process.wait(DEADLINE_S) == 0, shown
    finally:
        process.kill()
        os.close(screen)
    return shown.decode()


def parsed(result):
    return json.loads(output(result))


def rows(result):
    """The cells of each line that a command printed."""
    return [re.split(r"  +", line.strip()) for line in output(result).splitlines() if line]


def output(result):
    """What a command printed, which must have succeeded."""
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def complaint(result, status=1):
    """The single line that a command failed with."""
    lines = result.stderr.decode().splitlines()
    assert (result.returncode, len(lines)) == (status, 1), lines
    return lines[0]


class Running:
    """A command in the foreground of a terminal of its own."""

    def __init__(self, arguments, transcript_path, program=OTTLA):
        self._transcript_path = transcript_path
        with transcript_path.open("wb") as transcript:
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=transcript,
                stderr=transcript,
                cwd=transcript_path.parent,
                process_group=0,
                # A shell's background job, as the tests may be, passes on that it ignores Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def transcript(self):
        return self._transcript_path.read_text()

    def expect(self, pattern, timeout_s=DEADLINE_S):
        """Wait for the command to print this, and return the match."""

        def printed():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.transcript)
            assert match or not ended, self.transcript
            return match

        return wait_until(printed, f"{pattern!r} in {self._transcript_path}", timeout_s=timeout_s)

    def children(self):
        return psutil.Process(self.process.pid).children()

    def press_ctrl_c(self):
        """Return the exit status."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(DEADLINE_S)

    def kill(self):
        if self.process.poll() is None:
            children = self.children()
            self.process.kill()
            self.process.wait()
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):  # It stops with its parent.
                    child.kill()


def bootstrap_of(up):
    return up.expect(r"(?s)serving at (\S+).*Ctrl-C stops")[1]


def has_ended(process):
    """Where nothing reaps orphans, as in many containers, they stay as zombies."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
