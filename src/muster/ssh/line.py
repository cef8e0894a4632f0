"""Many calls to one node for the price of one: a single SSH command, sudo and Python serve them all."""

import os
import re
import resource
import select
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from muster.findings import ClusterError
from muster.findings.causes.access import NODE_TIMEOUT
from muster.node import line
from muster.node.rpc import Call
from muster.ssh.connection import Connection

_END = re.compile(rb"\n%s(-?\d+)\n" % line.END.encode())
_END_BYTES = 64
_EXIT_SECONDS = 5
_MOST_IDLE = 128
_idle_anywhere: "weakref.WeakSet[_Line]" = weakref.WeakSet()


class Lines:
    """Calls as the account `become`. One that finds the line busy or dead opens another."""

    def __init__(self, connection: Connection, become: str | None) -> None:
        self._connection = connection
        self._become = become
        self._idle: list[_Line] = []

    def call(self, function: Callable[..., Any], *args: Any, timeout: float) -> Any:
        """As `Connection.call`."""
        node, scale = self._connection.name, self._connection.scale
        call, seconds = Call.of(function, args, scale=scale), timeout * scale
        try:
            status, output, complaint = self._exchange(call.request, seconds)
        except TimeoutError:
            raise ClusterError(NODE_TIMEOUT.on(node, step=call.step, seconds=seconds)) from None
        return call.result(node, status, "\n" + output, complaint)

    def _exchange(self, request: bytes, seconds: float) -> tuple[int, str, str]:
        taken, is_kept = self._take(seconds), False
        try:
            answer = taken.exchange(request, seconds)
            if answer is None:
                status, complaint = taken.last_words()
                complaint = self._connection.own_stderr(status, complaint, self._become)
                return status, "", complaint.decode(errors="replace")
            if is_kept := not self._idle and _has_room():
                _idle_anywhere.add(taken)
                self._idle.append(taken)
            return answer[0], answer[1], answer[1]
        finally:
            if not is_kept:
                taken.close()

    def _take(self, seconds: float) -> "_Line":
        """An old line is tried first: once a request has gone out, nobody can tell whether it was served."""
        try:
            old = self._idle.pop()
        except IndexError:
            return _Line(self._connection, self._become)
        _idle_anywhere.discard(old)
        is_alive = False
        try:
            is_alive = old.exchange(b"\n", seconds) is not None
        finally:
            if not is_alive:
                old.close()
        return old if is_alive else _Line(self._connection, self._become)


class _Line:
    def __init__(self, connection: Connection, become: str | None) -> None:
        opening = Call.of(line.attend, [], reply=False, scale=connection.scale)
        command, preamble = connection.command(opening.argv, become)
        self._unsent = preamble + opening.stdin
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the line)
        pipe = subprocess.PIPE
        self._ssh = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._stderr)
        # Also once nobody has the line any more. At exit, its end of file is enough.
        self.close = weakref.finalize(self, _hang_up, self._ssh, self._stderr)
        self.close.atexit = False

    def exchange(self, request: bytes, seconds: float) -> tuple[int, str] | None:
        """The call's exit status and output, or None if the line has ended. Raises TimeoutError."""
        assert self._ssh.stdin is not None and self._ssh.stdout is not None  # noqa: PT018
        sending, receiving = self._ssh.stdin.fileno(), self._ssh.stdout.fileno()
        os.set_blocking(sending, False)
        unsent, self._unsent = memoryview(self._unsent + request), b""
        output, deadline = bytearray(), time.monotonic() + seconds
        while True:
            ready = _ready(receiving, sending if unsent else None, deadline)
            if sending in ready:
                try:
                    unsent = unsent[os.write(sending, unsent) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
            if receiving in ready:
                if not (more := os.read(receiving, 2**20)):
                    return None
                output += more
                if end := _END.search(output, max(len(output) - len(more) - _END_BYTES, 0)):
                    return int(end[1]), output[: end.start()].decode(errors="replace")

    def last_words(self) -> tuple[int, bytes]:
        try:
            status = self._ssh.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            status = 1
        self._stderr.seek(0)
        return status, self._stderr.read()


def _hang_up(ssh: "subprocess.Popen[bytes]", stderr: IO[bytes]) -> None:
    """On this very machine there is no ssh between, and SIGTERM also ends the call that is being served."""
    with ssh, stderr:
        ssh.terminate()
        with suppress(subprocess.TimeoutExpired):
            ssh.wait(_EXIT_SECONDS)
        ssh.kill()


def _has_room() -> bool:
    """An open line takes three descriptors, of which macOS allows 256 in all."""
    return len(_idle_anywhere) < min(_MOST_IDLE, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8)


def _ready(reading: int, writing: int | None, deadline: float) -> set[int]:
    watch = select.poll()
    watch.register(reading, select.POLLIN)
    if writing is not None:
        watch.register(writing, select.POLLOUT)
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return {descriptor for descriptor, _ in watch.poll(left * 1000)}
