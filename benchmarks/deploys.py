"""Deploys and `doctor`, against Ansible and against the floor of one `ssh` per node."""

import ipaddress
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import meters
from benchmarks.contest import T, Target, medians, output, require, take_turns, timed
from benchmarks.labs import addresses, as_root, plain_lab, settle
from benchmarks.playbook import Playbook
from benchmarks.state import State, floor, harvest
from tests.support.deployed import Site, changes, report

DEPLOY = ("deploy", "-y", "--json", "--no-verify")
DRIFTING = "/etc/security/limits.d/90-muster.conf"


def first(folder: Path, rounds: int) -> Iterator[Target]:
    """Each run gets new hosts. An untimed deploy fills the package cache, and shows what is to be kept."""
    sites = (folder / f"site{number}" for number in itertools.count())
    with plain_lab(next(sites), 4) as lab:
        lab.deploy()
        state = harvest(lab)

    def on_new_hosts(deploy: Callable[[Site], float]) -> float:
        with plain_lab(next(sites), 4) as lab:
            seconds = deploy(lab)
            ran = lab.ssh("head", "timeout 60 srun --nodes=3 hostname", check=False)
            require(len(set(ran.stdout.split())) == 3, f"The cluster runs no job: {ran.stderr}")
            return seconds

    contenders = {
        "muster": lambda: on_new_hosts(lambda lab: timed(lab.deploy)),
        "Ansible": lambda: on_new_hosts(lambda lab: Playbook(lab, state).run()[0]),
    }
    seconds = medians(take_turns(contenders, rounds))
    yield Target("Ansible / muster", seconds["Ansible"] / seconds["muster"], at_least=1.5)


def unchanged(folder: Path, rounds: int) -> Iterator[Target]:
    with plain_lab(folder / "site", 8) as lab:
        lab.deploy()
        state = harvest(lab)
        playbook = Playbook(lab, state)
        print(f"       {_size(state)}", flush=True)

        def with_ansible() -> float:
            seconds, changed = _with_drift(lab, playbook.run)
            require(changed == {"node2": 1}, f"The playbook changed more than the drift: {changed}")
            return seconds

        contenders = {"muster": lambda: _repair(lab), "floor": lambda: floor(lab, state)}
        seconds = medians(take_turns(contenders | {"Ansible": with_ansible}, rounds))
        _profile(lab, rounds)
        commands = _with_drift(lab, lambda: meters.ssh_commands(lab, *DEPLOY))
    yield Target("Ansible / muster", seconds["Ansible"] / seconds["muster"], at_least=30)
    yield Target("muster / floor", seconds["muster"] / seconds["floor"], at_most=4)
    yield Target("SSH commands per node", commands, at_most=15)


def _profile(lab: Site, rounds: int) -> None:
    """The CPU time of a deploy. Divided by the cores, it is the least that the deploy can take here."""
    runs = [_with_drift(lab, lambda: meters.cpu_seconds(lab.deploy)) for _ in range(rounds)]
    importing = (sys.executable, "-m", "muster.provision.child", "--version")
    parts = {
        "in all": [whole for whole, _ in runs],
        "muster and pyinfra": [ours for _, ours in runs],
        "of which pyinfra's start": [meters.cpu_seconds(lambda: output(*importing))[1] for _ in runs],
    }
    medians(parts, "s of CPU")


def scale(folder: Path, rounds: int) -> Iterator[Target]:
    """The same lab with 8 hosts in its cluster file, and then with 64."""
    with plain_lab(folder / "site", 8, spare=56) as lab:
        lab.configure(deadline_scale=3)  # with 32 hosts to a core, a healthy daemon can take 6 s to answer
        lab.deploy()
        state = harvest(lab)
        few = _at_this_size(lab, state, rounds)
        head = ipaddress.ip_address(addresses(lab)["head"])
        joining = {f"node{number}": {"address": str(head + number)} for number in range(8, 64)}
        # In batches, as 56 hosts that install packages on a few cores would miss their deadlines.
        for count in range(14, 57, 14):
            lab.configure(nodes=lab.settings()["nodes"] | dict(itertools.islice(joining.items(), count)))
            lab.deploy()
        many = _at_this_size(lab, state, rounds)
        memory = {"deploy": meters.megabytes(lab, *DEPLOY), "doctor": meters.megabytes(lab, "doctor")}
    for name in ("deploy", "doctor"):
        yield Target(f"{name}, 64 / 8 nodes", many[name] / few[name], at_most=many["floor"] / few["floor"])
        yield Target(f"{name} on 64 nodes, MB", memory[name], at_most=500)
    yield Target("doctor / floor on 64 nodes", many["doctor"] / many["floor"], at_most=4)


def _at_this_size(lab: Site, state: State, rounds: int) -> dict[str, float]:
    print(f"       {len(addresses(lab))} nodes", flush=True)
    contenders = {
        "deploy": lambda: _repair(lab),
        "doctor": lambda: _cold(lambda: report(lab.muster("doctor", "--json"))),
        "floor": lambda: floor(lab, state),
    }
    return medians(take_turns(contenders, rounds))


def _cold(work: Callable[[], object]) -> float:
    settle()
    return timed(work)


def _repair(lab: Site) -> float:
    made = []
    seconds = _with_drift(lab, lambda: timed(lambda: made.extend(changes(lab.deploy()))))
    require([nodes for _, *nodes in made] == [["node2"]], f"The deploy changed more than the drift: {made}")
    return seconds


def _with_drift(lab: Site, deploy: Callable[[], T]) -> T:
    address = addresses(lab)["node2"]
    before = as_root(lab, address, f"cat {DRIFTING} && echo '* hard nproc 4096' >> {DRIFTING}")
    settle()
    result = deploy()
    require(as_root(lab, address, f"cat {DRIFTING}") == before, "The planted drift is still there.")
    return result


def _size(state: State) -> str:
    counts = {kind: sum(len(host[kind]) for host in state.values()) / len(state) for kind in state["head"]}
    return "Per node: " + ", ".join(f"{count:.0f} {kind}" for kind, count in counts.items())
