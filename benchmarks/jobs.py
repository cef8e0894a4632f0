"""`muster run` against torchrun under hand-written ssh and sbatch, and the downloads of its deploy."""

import hashlib
import re
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import meters
from benchmarks.contest import Target, medians, output, require, take_turns, timed
from benchmarks.labs import addresses, at_once, ssh_options
from muster.lab.record import CACHE
from tests.support.deployed import BIN, Site, bare_site

WORKDIR = "/shared/benchmark"
TORCHRUN = "/opt/muster/python/bin/python -m torch.distributed.run --nnodes=2 --nproc-per-node=1"
SBATCH = f"""\
#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=1 --output=job.out
head=$(scontrol show hostnames | head -n 1)
srun bash -c "{TORCHRUN} --master-addr=$head --node-rank=\\$SLURM_NODEID training.py"
"""
LARGE_BYTES = 50 * 10**6
# For 3 s after it has last scheduled, as when a job has ended, Slurm lets a new batch job wait.
_QUIET_SECONDS = 5


def run(folder: Path, rounds: int) -> Iterator[Target]:
    with bare_site(folder / "site", nodes=2, gpus=1) as lab:
        lab.deploy()
        yield Target("nodes that made the same large download", _most_downloads(lab), at_most=1)
        lab.ssh("head", f"install -d -o ada {WORKDIR}")
        _as_user(lab, "head", "cat > training.py", Path(__file__).with_name("training.py").read_text())
        _with_muster(lab, "slurm")  # so that no contender is the one to read torch from the disk
        rehearsal = {
            "muster run --dry-run, ssh": lambda: timed(lambda: _with_muster(lab, "ssh", "--dry-run"))
        }
        medians(take_turns(rehearsal, rounds))
        for name, by_hand in (("ssh", _with_ssh), ("slurm", _with_sbatch)):
            yield from _compare(name, lambda n=name: _with_muster(lab, n), lambda b=by_hand: b(lab), rounds)


def _compare(name: str, ours: Callable[[], str], by_hand: Callable[[], str], rounds: int) -> Iterator[Target]:
    contenders = {f"muster run, {name}": lambda: _job(ours), f"by hand, {name}": lambda: _job(by_hand)}
    results = take_turns(contenders, 3 * rounds)
    start, hand_start = medians({n: [run[0] for run in runs] for n, runs in results.items()}).values()
    rate, hand_rate = medians({n: [run[1] for run in runs] for n, runs in results.items()}, "GB/s").values()
    yield Target(f"first step, muster / by hand, {name}", start / hand_start, at_most=1.15)
    yield Target(f"all-reduce, muster / by hand, {name}", rate / hand_rate, at_least=0.97)


def _job(launch: Callable[[], str]) -> tuple[float, float]:
    """The seconds to the first step, and the bandwidth. The lab's hosts have this machine's clock."""
    time.sleep(_QUIET_SECONDS)
    start = time.time()
    said = launch()
    result = re.search(r"result 2 (\S+) (\S+)", said)
    require(result, f"The job did not run on two ranks:\n{said}")
    return float(result[1]) - start, float(result[2])


def _with_muster(lab: Site, backend: str, *more: str) -> str:
    flags = ["--on", backend, *["--ignore-slurm"] * (backend == "ssh"), "--nodes=2", f"--workdir={WORKDIR}"]
    return output(BIN / "muster", "run", *flags, *more, "--", "training.py", cwd=lab.site)


def _with_ssh(lab: Site) -> str:
    def start(host: str) -> str:
        rank = int(host.removeprefix("node")) - 1
        return _as_user(lab, host, f"{TORCHRUN} --master-addr=node1 --node-rank={rank} training.py")

    return at_once(start, ["node1", "node2"])["node1"]


def _with_sbatch(lab: Site) -> str:
    return _as_user(lab, "head", "sbatch --wait && cat job.out", SBATCH)


def _as_user(lab: Site, host: str, command: str, stdin: str = "") -> str:
    login = f"ada@{addresses(lab)[host]}"
    return output("ssh", *ssh_options(lab), login, f"cd {shlex.quote(WORKDIR)} && {command}", input=stdin)


def _most_downloads(lab: Site) -> int:
    """The proxy cannot see into HTTPS, so there all of a server counts as one large download."""

    def is_large(what: str) -> bool:
        kept = CACHE / "packages" / f"{hashlib.sha256(what.encode()).hexdigest()}.deb"
        return "://" not in what or (kept.exists() and kept.stat().st_size > LARGE_BYTES)

    counts = [count for what, count in meters.downloads(lab).items() if is_large(what)]
    require(counts, "The proxy saw no large download, not even torch.")
    return max(counts)
