"""The node's end of a line: one process that takes any number of calls. `muster.ssh.line` is the other."""

from __future__ import annotations

import gc
import importlib
import json
import os
import select
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from muster.node import rpc

# After each call, on a line of its own, followed by the call's exit status.
END = "muster-end:"
_SILENCE_SECONDS = 300


def attend() -> None:
    """Until the client hangs up or falls silent. An empty request only asks whether this still runs."""
    with suppress(BrokenPipeError):
        while request := _next_request():
            status = _in_a_child(request) if request.strip() else 0
            os.write(1, f"\n{END}{status}\n".encode())


def _next_request() -> bytes | None:
    """The client sends one only after the end of the last, so nothing is read ahead."""
    request = b""
    while not request.endswith(b"\n"):
        more = os.read(0, 2**20) if select.select([0], [], [], _SILENCE_SECONDS)[0] else b""
        if not more:
            return None
        request += more
    return request


def _in_a_child(request: bytes) -> int:
    """No call meets the caches, the environment or the locks of another."""
    with suppress(Exception):  # here it is imported once for all calls, and the child reports a failure
        gc.disable()  # imports make no garbage
        importlib.import_module(json.loads(request)[0])
    gc.freeze()  # or the child's collector would copy every page
    gc.enable()
    child = os.fork()
    if child == 0:
        _serve(request)

    def end_both(number: int, _frame: object) -> NoReturn:
        with suppress(ProcessLookupError):
            os.kill(child, number)
        os._exit(128 + number)

    signal.signal(signal.SIGTERM, end_both)
    status = os.waitpid(child, 0)[1]
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


def _serve(request: bytes) -> NoReturn:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(1, 2)
        rpc.serve(request)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
