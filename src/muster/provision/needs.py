"""What the cluster file makes each node need: accounts, packages and downloads.

The components install these, and the preflight asks beforehand whether they can be had.
"""

import re
from dataclasses import dataclass
from typing import Any

from muster.checks.slurm import PACKAGED_UID
from muster.findings import InputError
from muster.findings.causes.deploy import CA_UNREADABLE
from muster.node.accounting.database import SERVER_PACKAGE
from muster.node.environment import store
from muster.node.readiness import Questions
from muster.node.resources.downloads import Proxy
from muster.node.roster import ADOPT_PACKAGE
from muster.provision import shares
from muster.spec import Cluster, Node, Record
from muster.spec.containers import Runtime

# Each has a unit of the same name. The last is installed where a node has none.
TIME_PACKAGES = ["chrony", "ntpsec", "ntp", "openntpd", "systemd-timesyncd"]
BUILDER_PACKAGES = ["ca-certificates", "python3-pip"]
# Optional to Enroot: the first two start a .sqsh without unpacking it, and the last speeds up imports.
ENROOT_PACKAGES = ["squashfuse", "fuse-overlayfs", "pigz"]
PYXIS_PACKAGES = ["gcc", "make", "libc6-dev", "libslurm-dev"]

_CONDA_APPTAINER = "1.4.5"


@dataclass(frozen=True)
class Environment:
    title: str
    request: store.Request
    nodes: list[str]  # those that use it
    gib: int  # the least that it takes on each
    for_gpus: bool = False  # whether the request may yet be fitted to real GPUs


def questions(cluster: Cluster, record: Record, node: Node) -> Questions:
    builds = built_by(cluster, record, node)
    slurm = ["munge", *slurm_packages(cluster, node)] if cluster.scheduler == "slurm" else []
    slurm += login_packages(cluster, node)
    packages = slurm + shares.packages(cluster, node) + _container_packages(cluster)
    return {
        "accounts": {"slurm": (PACKAGED_UID, PACKAGED_UID)} | accounts(cluster),
        "packages": packages + (BUILDER_PACKAGES if builds else []),
        "time_packages": TIME_PACKAGES,
        "environments": {wanted.title: wanted.request for wanted in builds},
        "environment_sources": _environment_sources(cluster) if builds else [],
        "folders": [*shares.existing(cluster), *(folder.path for folder in shares.served(cluster))],
        "proxy": proxy(cluster, record),
        "controller": _about_the_controller(cluster, node),
    }


def accounts(cluster: Cluster) -> dict[str, tuple[int, int]]:
    """The uid and gid of each account."""
    verifier = {cluster.verify.user: (cluster.verify.uid, cluster.verify.uid)}
    return {name: (user.uid, user.gid) for name, user in cluster.users.items()} | verifier


def slurm_packages(cluster: Cluster, node: Node) -> list[str]:
    daemons = {"controller": "slurmctld", "compute": "slurmd"}
    database = ["slurmdbd", SERVER_PACKAGE] if _has_database(cluster, node) else []
    return ["slurm-client", *(package for role, package in daemons.items() if role in node.roles), *database]


def _has_database(cluster: Cluster, node: Node) -> bool:
    return cluster.slurm.accounting and "controller" in node.roles


def _about_the_controller(cluster: Cluster, node: Node) -> list[Any] | None:
    if cluster.scheduler != "slurm":
        return None
    if not _has_database(cluster, node):
        return [False]
    return [True, [name for name in cluster.slurm.users if name not in cluster.users], cluster.slurm.groups]


def login_packages(cluster: Cluster, node: Node) -> list[str]:
    return [ADOPT_PACKAGE] if node.name in cluster.needing_a_job else []


def builder(cluster: Cluster, record: Record, node: Node) -> Node:
    """The node that builds environments for `node`: the first of its architecture."""

    def architecture(of: Node) -> str | None:
        hardware = record.nodes.get(of.name) or record.nodes.get(cluster.controller.name)
        return hardware.architecture if hardware else None

    candidates = (cluster.controller, *cluster.nodes.values())
    return next(other for other in candidates if architecture(other) == architecture(node))


def built_by(cluster: Cluster, record: Record, node: Node) -> list[Environment]:
    if builder(cluster, record, node) is not node:
        return []
    return [wanted for wanted in environments(cluster) if is_built_by(cluster, record, node, wanted)]


def is_built_by(cluster: Cluster, record: Record, node: Node, wanted: Environment) -> bool:
    return any(builder(cluster, record, cluster.nodes[name]) is node for name in wanted.nodes)


def environments(cluster: Cluster) -> list[Environment]:
    wanted = [(python, cluster.python.managed), (client, cluster.login_nodes.muster)]
    found = [environment(cluster) for environment, is_wanted in wanted if is_wanted]
    if cluster.containers.apptainer and cluster.containers.apptainer.source == "conda-forge":
        found.append(apptainer(cluster, list(cluster.nodes)))
    return found


def python(cluster: Cluster) -> Environment:
    settings = cluster.python
    packages, from_conda = sorted(settings.packages), settings.source == "conda-forge"
    for_gpus = any(not (node.gpu.none or node.gpu.simulated) for node in cluster.compute)
    request: store.Request = {
        "conda": [f"python {settings.version}.*", "pip", *(packages if from_conda else ())],
        "pip": [] if from_conda else packages,
        "channel": settings.channel,
        "index": settings.index,
        "cuda": from_conda and for_gpus,
    }
    cuda_build = request["cuda"] or (not from_conda and "cpu" not in (settings.index or ""))
    gib = (5 if cuda_build else 2) if any("torch" in package for package in packages) else 1
    return Environment("jobs", request, list(cluster.nodes), gib, for_gpus)


def client(cluster: Cluster) -> Environment:
    """muster's own, apart from the jobs': those may have any Python, and any version of these libraries."""
    libraries = ["python 3.12.*", "pip", "pydantic >=2.9,<3", "pyyaml >=6", "typer >=0.15"]
    shell_parser = ["tree-sitter>=0.25", "tree-sitter-bash>=0.25"]
    request: store.Request = {**_from_conda(cluster, libraries), "pip": shell_parser, "any_index": True}
    return Environment("muster", request, login_names(cluster), 1)


def apptainer(cluster: Cluster, nodes: list[str]) -> Environment:
    version = (cluster.containers.apptainer or Runtime()).version or _CONDA_APPTAINER
    return Environment("Apptainer", _from_conda(cluster, [f"apptainer {version}.*"]), nodes, 1)


def _from_conda(cluster: Cluster, packages: list[str]) -> store.Request:
    return {**python(cluster).request, "conda": packages, "pip": [], "cuda": False}


def pyxis(cluster: Cluster) -> Runtime | None:
    settings = cluster.containers
    wanted = cluster.scheduler == "slurm" and settings.enroot and settings.pyxis is not False
    return (settings.pyxis or Runtime()) if wanted else None


def _container_packages(cluster: Cluster) -> list[str]:
    return (ENROOT_PACKAGES if cluster.containers.enroot else []) + (PYXIS_PACKAGES if pyxis(cluster) else [])


def login_names(cluster: Cluster) -> list[str]:
    return cluster.groups["login"] or [cluster.login.name]


def proxy(cluster: Cluster, record: Record) -> Proxy:
    """The proxy, with every name and address of the cluster exempt from it."""
    direct = ["localhost", "127.0.0.1", *cluster.proxy.no_proxy]
    for node in cluster.nodes.values():
        direct += [node.name, node.address, *filter(None, [node.subnet])]
        if hardware := record.nodes.get(node.name):
            direct += [hardware.hostname, hardware.fqdn]
            direct += [address.partition("/")[0] for nic in hardware.nics for address in nic.addresses]
    try:
        ca = cluster.proxy.ca.read_text(errors="replace") if cluster.proxy.ca else None
    except OSError as error:
        raise InputError(CA_UNREADABLE.at(cluster.proxy.ca, reason=error.strerror)) from None
    if ca is not None and "-----BEGIN CERTIFICATE-----" not in ca:
        raise InputError(CA_UNREADABLE.at(cluster.proxy.ca, reason="it holds no certificate in PEM form"))
    return {"url": cluster.proxy.url, "direct": list(dict.fromkeys(direct)), "ca": ca}


def _environment_sources(cluster: Cluster) -> list[str]:
    """A small page of each source. Where the file names no mirror, each client knows its own default."""
    from pip._internal.models.index import PyPI
    from rattler import Channel

    channel = Channel(cluster.python.channel).base_url.rstrip("/")
    index = (cluster.python.index or PyPI.simple_url).rstrip("/")
    # An index such as PyTorch's refuses to show a package that it lacks, so ask for one that is wanted.
    package = re.split(r"[^\w.-]", (*python(cluster).request["pip"], "pip")[0])[0].lower()
    pages = (f"{channel}/noarch/repodata.json.zst", f"{index}/{package}/")
    return [url for url in pages if url.startswith("http")]
