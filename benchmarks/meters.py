"""What a command costs beside time. Metering slows it down, so these runs are never the timed ones."""

import os
import re
import resource
import shlex
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks.contest import require
from benchmarks.labs import addresses
from tests.support.deployed import BIN, Site, succeeded


def ssh_commands(lab: Site, *arguments: str) -> int:
    """The most that `muster` ran on one node. Logins and messages to a connection's master are none."""
    folder, log = lab.site / "counting", lab.site / "counting/log"
    folder.mkdir(exist_ok=True)
    log.write_text("")
    (folder / "ssh").write_text(
        "#!/bin/sh\n"
        f'case " $* " in *" -N "* | *" -O "*) ;; *) printf "%s\\0" " $* " >> {shlex.quote(str(log))};; esac\n'
        f'exec {shutil.which("ssh")} "$@"\n'
    )
    (folder / "ssh").chmod(0o755)
    succeeded(lab.muster(*arguments, environment={"PATH": f"{folder}:{os.environ['PATH']}"}))
    calls = log.read_text().split("\0")
    counts = [
        sum(bool(re.search(rf"[ @=]{re.escape(address)} ", call)) for call in calls)
        for address in addresses(lab).values()
    ]
    require(min(counts), "A node got no SSH command, so the count is wrong.")
    return max(counts)


def megabytes(lab: Site, *arguments: str) -> float:
    """The peak of `muster` with all that it starts, ssh included. Shared pages count once."""
    peak, most, before = 0, 0, _processes()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([BIN / "muster", *arguments], cwd=lab.site, **quiet) as command:
        while command.poll() is None:
            sizes = list(map(_kilobytes, _processes() - before))
            peak, most = max(peak, sum(sizes)), max(most, len(sizes))
            time.sleep(0.2)
    require(peak and most > len(addresses(lab)), "The meter has missed the SSH connections.")
    require(command.returncode == 0, f"muster {arguments[0]} exited {command.returncode}.")
    return peak * 1.024 / 1000


def cpu_seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Of the whole machine with the lab's hosts, and of those programs that `work` has waited for."""

    def so_far() -> tuple[float, float]:
        user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
        ours = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK"), ours.ru_utime + ours.ru_stime

    before = so_far()
    work()
    after = so_far()
    return after[0] - before[0], after[1] - before[1]


def downloads(lab: Site) -> Counter[str]:
    """By how many hosts each thing was fetched through the lab's proxy: a file, or all of an HTTPS server."""
    log = (lab.place.folder / "proxy.log").read_text()
    requests = set(re.findall(r'^(\S+) .*"(?:GET|CONNECT) (\S+) HTTP/1.." 200', log, re.MULTILINE))
    return Counter(what for _, what in requests)


def _processes() -> set[Path]:
    """Those of this machine, and not of the lab's hosts. An SSH master leaves its parent."""
    ours, found = Path("/proc/self/ns/pid").readlink(), set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "ns/pid").readlink() == ours:
                found.add(process)
    return found


def _kilobytes(process: Path) -> int:
    with suppress(OSError):
        parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
        # Until it runs its own program, a child of vfork shows all of its parent's memory.
        if (process / "cmdline").read_bytes() != Path("/proc", parent, "cmdline").read_bytes():
            found = re.search(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
            return int(found[1]) if found else 0
    return 0
