"""What a job that has ended has left on this node: processes that Slurm lost sight of, and shared memory."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from muster.node.patience import scaled

PROC = Path("/proc")
SHM = Path("/dev/shm")

_GRACE_SECONDS = 2
# Segments of PyTorch, NCCL, CUDA, OpenMP and Python's multiprocessing, which are of no use without their
# process. Any other file may be data that its owner keeps for the next job.
_SEGMENT = re.compile(
    r"torch_\d+_\d+(_\d+)?|nccl-[\w-]+|cuda\.shm\.[\w.]+|__KMP_REGISTERED_LIB_\d+(_\d+)?|sem\.mp-\w+"
)
# In the memory map of a program that may make such segments, or be about to open one.
_SHARER = re.compile(rb"/dev/shm/|/lib(torch|nccl|cuda|i?omp)|python")
# On the command line of the Python that answers a client, which follows a run and makes no segments.
_OUR_CALL = b"from muster.node.rpc import serve"


def end_processes(job: str, uid: int, node: str) -> list[int]:
    """Without cgroups, one whose parent has gone outlives its job. Returns their pids."""

    def signal_all(number: int) -> list[int]:
        pids = [int(process.name) for process in _of_user(uid) if _is_left_by(process, job, node)]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    found = signal_all(signal.SIGTERM)
    # The first round only waits. The second goes on while they fork faster than they are killed.
    for number in (0, signal.SIGKILL) if found else ():
        deadline = time.monotonic() + scaled(_GRACE_SECONDS)
        while signal_all(number) and time.monotonic() < deadline:
            time.sleep(0.02)
    return found


def remove_segments(uid: int, started: Callable[[], float | None]) -> list[str]:
    """Those that the user made while the job ran, and that no living program can have made or has open."""
    segments = dict(_segments(uid))
    since = started() if segments else None
    if since is None:
        return []
    # Its start is known to a clock tick, and in terms of a boot time that is rounded.
    until = min(
        (_start_of(process) - 1 for process in _of_user(uid) if _may_share(process)), default=time.time()
    )
    names = [name for name, changed in segments.items() if since <= changed <= until]
    in_use = _segments_in_use() if names else set()
    removed = [name for name in names if name not in in_use]
    for name in removed:
        (SHM / name).unlink(missing_ok=True)
    return removed


def _of_user(uid: int) -> Iterator[Path]:
    for process in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if process.stat().st_uid == uid:
                yield process


def _is_left_by(process: Path, job: str, node: str) -> bool:
    """salloc's shell has the job's id too, but not the node's name. Prologs and epilogs have both."""
    variables = _read(process / "environ").split(b"\0")
    if not {f"SLURM_JOB_ID={job}".encode(), f"SLURMD_NODENAME={node}".encode()}.issubset(variables):
        return False
    if any(variable.startswith(b"SLURM_SCRIPT_CONTEXT=") for variable in variables):
        return False
    return not _is_in_a_step(process)


def _is_in_a_step(process: Path) -> bool:
    """This job's steps have ended. So it is another job's, which has asked for this one with salloc."""
    while (fields := _status(process)) and fields[1] != b"0":
        process = PROC / fields[1].decode()
        if _read(process / "comm") == b"slurmstepd\n":
            return True
    return False


def _segments(uid: int) -> Iterator[tuple[str, float]]:
    for path in SHM.iterdir():
        with contextlib.suppress(OSError):
            status = path.lstat()
            if _SEGMENT.fullmatch(path.name) and stat.S_ISREG(status.st_mode) and status.st_uid == uid:
                yield path.name, status.st_mtime


def _may_share(process: Path) -> bool:
    is_ours = _OUR_CALL in _read(process / "cmdline")
    return not is_ours and bool(_SHARER.search(_read(process / "maps")))


def _segments_in_use() -> set[str]:
    """By anyone's process."""
    names = set()
    for process in PROC.glob("[0-9]*"):
        names.update(re.findall(rf"{re.escape(str(SHM))}/(\S+)", os.fsdecode(_read(process / "maps"))))
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if (target := descriptor.readlink()).parent == SHM:
                        names.add(target.name)
    return names


def _start_of(process: Path) -> float:
    fields = _status(process)
    if not fields:
        return time.time()
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + int(fields[19]) / os.sysconf("SC_CLK_TCK")


def _status(process: Path) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the program's name."""
    return _read(process / "stat").rpartition(b")")[2].split()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # it has ended
        return b""
