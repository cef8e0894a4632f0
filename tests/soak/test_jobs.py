"""Jobs that end in every way at random, and one that prints far too much."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bench import LEFTOVERS, NODES, RUNS, bench_on
from tests.support.deployed import BIN, report
from tests.support.runs import eventually
from tests.support.seeds import SEED
from tests.support.usage import metered

pytestmark = pytest.mark.lab

# Each rank listens on a port, and leaves a daemon that ignores SIGTERM and has inherited the socket.
RANK = """\
import os, pathlib, socket, subprocess, sys, time
name, fate, victim, seconds = sys.argv[1:]
listener = socket.create_server(("", 0))
subprocess.Popen(["setsid", "sh", "-c", "trap '' TERM; exec sleep 600"], pass_fds=[listener.fileno()])
pathlib.Path(f"{name}.{os.environ['MUSTER_NODE']}").write_text(str(os.getpid()))
time.sleep(float(seconds))
if fate == "finish":
    sys.exit()
if os.environ["RANK"] == victim:
    if fate == "raise":
        raise KeyError("bad batch")
    os.kill(os.getpid(), {"segfault": 11, "kill": 9}.get(fate, 0))
time.sleep(600)
"""
FATES = {
    "finish": "succeeded",
    "cancel": "cancelled",
    "raise": "failed",
    "segfault": "failed",
    "kill": "failed",
    "lose-supervisor": "failed",
}
HELD = f"""
{LEFTOVERS}
grep -o '@muster/.*' /proc/net/unix
ss -Hltne | grep -w uid:2001
"""


def held(lab):
    """Processes, ports, and the locks on GPUs, ports and runs."""
    return [
        line for host in ("head", *NODES) for line in lab.ssh(host, HELD, check=False).stdout.splitlines()
    ]


def play(bench, name, fate, dice):
    shape = ("--name", name, "--gpus-per-node", 1, "--launcher", "env", "--grace", "1s", "--time", "5m")
    script = ("train.py", name, fate, dice.randrange(2), dice.uniform(0, 2))
    run = bench.detach(*shape, "--", *script)
    if fate == "cancel":
        time.sleep(dice.uniform(0, 3))
        report(bench.lab.muster("cancel", "--json", run))
    if fate == "lose-supervisor":
        node = dice.choice(NODES)
        rank = eventually(lambda: bench.sh(f"cat {name}.{node}"))
        # The rank's ancestors that run muster's code, of which the dice pick one.
        ancestors = f"p={rank}; while p=$(ps -o ppid= -p $p); do ps -o pid=,user=,args= -p $p; done"
        ours = [
            line for line in bench.sh(ancestors, node).splitlines() if " ada " in line and "muster" in line
        ]
        bench.sh(f"kill -KILL {dice.choice(ours).split()[0]}", node)
    bench.outcome(run, seconds=180)
    return run


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("count", [2, pytest.param(50, marks=pytest.mark.soak)])
def test_jobs_that_end_at_random_leave_nothing_and_have_an_outcome(lab, count, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    dice = random.Random(f"{SEED} {lab.run_flags}")
    fates = [dice.choice(list(FATES)) for _ in range(count)]
    print(Counter(fates))
    # Slurm queues them. Over SSH a job that finds its GPUs taken is refused.
    with bench_on(lab) as bench, ThreadPoolExecutor(3 if "slurm" in lab.run_flags else 1) as pool:
        bench.write("train.py", RANK)
        playing = [
            pool.submit(play, bench, f"job{number}", fate, random.Random(dice.random()))
            for number, fate in enumerate(fates)
        ]
        runs = [future.result() for future in playing]
        eventually(lambda: not held(lab) or print(held(lab)), 30)
        listed = {run["id"]: run for run in report(lab.muster("jobs", "--all", "--json"))["runs"]}
        assert [listed[run]["state"] for run in runs] == [FATES[fate] for fate in fates]
        for run, fate in zip(runs, fates, strict=True):
            findings = bench.outcome(run)["findings"]
            assert fate == "finish" or all(findings[0][part] for part in ("id", "message", "fix"))


@pytest.mark.soak
@pytest.mark.parametrize("text", ["x" * 99 + r"\n", "x" * 100], ids=["lines", "one line"])
def test_a_job_that_prints_a_gigabyte_does_not_exhaust_the_launchers_memory(lab, text):
    with bench_on(lab) as bench:
        bench.write("loud.py", f"import os\nfor _ in range(1000):\n    print('{text}' * 10_000, end='')\n")
        shape = ("--workdir", bench.folder, "--gpus-per-node", "1", "--launcher", "env")
        argv = [BIN / "muster", "run", *lab.run_flags, *shape, "--", "loud.py"]
        try:
            with metered(argv, cwd=lab.site) as client:
                printed = sum(block.count(b"x") for block in iter(lambda: client.stdout.read(2**20), b""))
        finally:
            lab.ssh("node1", f"find {RUNS} -size +100M -delete")
            lab.ssh("node2", f"find {RUNS} -size +100M -delete")
    print(f"{client.megabytes:.0f} MB")
    assert client.returncode == 0
    assert printed >= text.count("x") * 10**7
    assert client.megabytes < 300
