"""What a deploy keeps on each host, read from a deployed lab. The other contenders keep or read the same."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.contest import require, timed
from benchmarks.labs import addresses, as_root, at_once, settle
from muster.node import changes
from muster.provision import needs
from muster.spec import load_cluster
from muster.ssh import connect
from tests.support.deployed import Site

# By host: packages, users, folders, files and services, as playbook.yml takes them.
State = Mapping[str, Mapping[str, Any]]

_READER = Path(__file__).with_name("state_reader.py")


def harvest(lab: Site) -> State:
    cluster = load_cluster(lab.cluster_file)

    def read(name: str) -> dict[str, Any]:
        node = cluster.nodes[name]
        changed = connect(node).call(changes.collect, timeout=60, become="root")
        question = {
            "files": [file["path"] for file in changed["files"] if file["change"] != "removed"],
            "services": changed["services"],
            "users": list(needs.accounts(cluster)),
        }
        reader = shlex.join(["python3", "-c", _READER.read_text(), json.dumps(question)])
        packages = ["munge", *needs.slurm_packages(cluster, node)]
        return json.loads(as_root(lab, node.address, reader)) | {"packages": packages}

    return {name: read(name) for name in cluster.nodes}


def floor(lab: Site, state: State) -> float:
    """The seconds for one `ssh` per host, all at once, that reads the state and compares nothing."""
    reach = addresses(lab)

    def read(host: str) -> None:
        # A host that has joined since the harvest is like the last compute node.
        kept = state.get(host) or list(state.values())[-1]
        files = [file["path"] for file in kept["files"]]
        commands = [
            ["sha256sum", *files],
            ["stat", "-c%a %U", *files, *(folder["path"] for folder in kept["folders"])],
            ["dpkg-query", "-W", *kept["packages"]],
            ["getent", "passwd", *(user["name"] for user in kept["users"])],
            ["systemctl", "show", "-pActiveState,UnitFileState", *(s["name"] for s in kept["services"])],
        ]
        answer = as_root(lab, reach[host], " && ".join(map(shlex.join, commands)))
        require(files[0] in answer, f"{host} did not answer.")

    settle()
    return timed(lambda: at_once(read, reach))
