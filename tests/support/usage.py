"""What one command has used of the CPU and of memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Linux counts a parent's memory in its child's peak, so the command gets a parent of a few MB.
_PARENT = """\
import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
os.write(int(sys.argv[1]), f"{status} {used.ru_utime + used.ru_stime} {used.ru_maxrss}".encode())
"""


@dataclass
class Metered:
    """All but `stdout` is known once the command has ended."""

    stdout: IO[bytes]
    returncode: int | None = None
    cpu_seconds: float = 0
    megabytes: float = 0


@contextmanager
def metered(argv: Sequence[str | Path], cwd: Path | None = None) -> Iterator[Metered]:
    with tempfile.TemporaryFile() as figures:
        parent = [sys.executable, "-I", "-S", "-c", _PARENT, str(figures.fileno()), *argv]
        with subprocess.Popen(
            parent, cwd=cwd, stdout=subprocess.PIPE, pass_fds=[figures.fileno()]
        ) as process:
            assert process.stdout
            command = Metered(process.stdout)
            yield command
        figures.seek(0)
        status, seconds, kibibytes = figures.read().split()
    command.returncode = os.waitstatus_to_exitcode(int(status))
    command.cpu_seconds, command.megabytes = float(seconds), int(kibibytes) * 1024 / 10**6
