"""Calling a function of `muster.node` on a node, over any transport that carries a command and its stdin.

The zipapp and the arguments travel on stdin and stay in memory. So a call writes nothing to the node,
and a secret never appears on a command line. Where a deploy has left the same code compiled, that is used.
"""

from __future__ import annotations

import binascii
import errno
import functools
import importlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from muster.findings import ClusterError, Finding, MusterError
from muster.findings.causes.access import NODE_CALL_FAILED, PYTHON_MISSING, STEP_WITHOUT_ROOM
from muster.node import bundle, patience

# Login scripts may print anything, so the reply is the line that starts with this.
_REPLY = "muster-reply:"
_NO_PYTHON = 127

# The distribution's interpreter comes first: one from conda on the PATH may lack memfd_create.
_START = 'p=/usr/bin/python3; [ -x $p ] || p=python3; exec $p -I -S -c "$0" "$@"'
_BOOTSTRAP = "; ".join(
    [
        "import binascii, io, os, sys",
        f"sys.version_info >= (3, 9) or sys.exit({_NO_PYTHON})",
        # A one-byte buffer never reads ahead, which leaves the rest of stdin to the function.
        "stdin = io.BufferedReader(io.FileIO(0, closefd=False), 1)",
        "code, request = stdin.read(int(sys.argv[1])).split(None, 1)",
        'fd = os.memfd_create("muster")',
        "os.write(fd, binascii.a2b_base64(code))",
        # Through its descriptor, so that it outlasts a deploy that removes it.
        "compiled = [os.open(sys.argv[2], os.O_RDONLY)] if os.access(sys.argv[2], os.R_OK) else []",
        'found = b"".join(os.pread(one, os.fstat(one).st_size, 0) for one in compiled)',
        'compiled *= found[-8:] == b"%08x" % binascii.crc32(found[:-8])',
        "del found",
        'sys.path[:0] = ["/proc/self/fd/%d" % one for one in compiled + [fd]]',
        "from muster.node.rpc import serve",
        "serve(request)",
    ]
)


@dataclass(frozen=True, repr=False)
class Call:
    """One call, ready to be sent: run `argv`, and write `stdin` to it."""

    step: str
    request: bytes

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        args: Sequence[Any],
        *,
        reply: bool = True,
        scale: int | None = None,
    ) -> Call:
        """`scale` multiplies the function's deadlines. By default it is that of this process."""
        request = [function.__module__, function.__name__, args, reply, scale or patience.scale()]
        step = f"{function.__module__.removeprefix('muster.node.')}.{function.__name__}"
        return cls(step, json.dumps(request).encode() + b"\n")

    @property
    def stdin(self) -> bytes:
        return _code() + self.request

    @property
    def argv(self) -> list[str]:
        size = len(_code()) + len(self.request)
        return ["sh", "-c", _START, _BOOTSTRAP, str(size), str(bundle.COMPILED / bundle.name())]

    def result(self, node: str, status: int, stdout: str, stderr: str) -> Any:
        """What the function returned. Raises what it raised, with the node's name filled in."""
        _, found, rest = stdout.rpartition("\n" + _REPLY)
        if not found:
            evidence = "\n".join(stderr.splitlines()[-12:]) or f"exit status {status}"
            cause = PYTHON_MISSING if status == _NO_PYTHON else NODE_CALL_FAILED
            raise ClusterError(cause.on(node, step=self.step, evidence=evidence))
        reply = json.loads(rest.partition("\n")[0])
        if "findings" in reply:
            findings = [Finding.from_json(finding) for finding in reply["findings"]]
            raise ClusterError(*(replace(finding, nodes=finding.nodes or (node,)) for finding in findings))
        return reply["result"]


@functools.cache
def _code() -> bytes:
    return binascii.b2a_base64(bundle.archive())


def serve(request: bytes) -> None:
    """The node's side of a call."""
    module, name, args, wants_reply, scale = json.loads(request)
    patience.adopt(scale)
    function = getattr(importlib.import_module(module), name)
    if not wants_reply:
        function(*args)
        return
    try:
        reply = {"result": function(*args)}
    except MusterError as error:
        reply = {"findings": [finding.to_json() for finding in error.findings]}
    except OSError as error:
        # tempfile tries to write in each folder, and keeps to itself why that failed.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) and "No usable temporary" not in str(error):
            raise
        reply = {"findings": [STEP_WITHOUT_ROOM.on(evidence=f"{module}.{name}: {error}").to_json()]}
    print(f"\n{_REPLY}{json.dumps(reply)}")
