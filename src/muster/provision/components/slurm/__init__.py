"""Slurm: the distribution's daemons, configured from the hardware record and the `slurm` section."""

from pyinfra.api import deploy

from muster.findings import ClusterError
from muster.findings.causes.deploy import SOURCE_NODE_NOT_READY
from muster.node.accounting.database import SERVER_PACKAGE
from muster.node.accounting.installation import PackagesWithDatabase
from muster.node.backup.restoring import RestoredState
from muster.node.controller.daemon import Revocable, SlurmConf, Slurmctld
from muster.node.controller.state import Witness
from muster.node.resources.packages import Packages
from muster.node.resources.registration import Registered
from muster.node.resources.resource import Resource
from muster.node.resources.services import Service
from muster.provision import membership, needs
from muster.provision.components.slurm import (
    accounting,
    backups,
    coming,
    configuration,
    health,
    logins,
    takeover,
)
from muster.provision.deployment import Deployment, Here, here
from muster.provision.disruption import release
from muster.provision.operations import Wanted, ensure_current, file_resource
from muster.provision.templates import render
from muster.spec import Cluster

_SLURM = "/etc/slurm/slurm.conf"
_GRES = "/etc/slurm/gres.conf"
_CGROUP = "/etc/slurm/cgroup.conf"
_NODE = "/etc/slurm/node.conf"
_SLURMD_UNIT = "/etc/systemd/system/slurmd.service.d/90-muster.conf"


@deploy("Slurm")
def slurm(cluster: Cluster) -> None:
    """GPUs as gres, partitions, accounting, backups and health checks. Jobs survive every restart."""
    node = here(cluster)
    leads, computes = node.node is cluster.controller, "compute" in node.node.roles

    def step(title: str, wanted: Wanted, applies: bool = True) -> None:
        # On every host, since pyinfra keeps operations in order only where one host has both.
        ensure_current(node, title, wanted if applies else lambda _: [])

    step("Receiver of backups", backups.receiver)
    backups.before_changing(node, _controllers_part if leads else lambda _: [])
    takeover.declare(node)
    step("Packages", _packages)
    step("Confinement", _confinement)
    health.declare(node)
    step("Accounting", accounting.database, leads)
    step("State and users", _state, leads)
    step("Nodes, GPUs and partitions", _cluster_wide_files, leads)
    step("Service slurmctld", _slurmctld, leads)
    step("The controller's configuration", _as_the_controller_runs, not leads)
    step("Service slurmd", _slurmd, computes)
    step("Limits and backups", _once_it_runs)
    logins.declare(node)
    release(node)
    membership.admit(node)


def _packages(node: Here) -> list[Resource]:
    whole = node.deployment
    names = needs.slurm_packages(whole.cluster, node.node)
    kind = PackagesWithDatabase if SERVER_PACKAGE in names else Packages
    return [kind(names, needs.proxy(whole.cluster, whole.record))]


def _confinement(node: Here) -> list[Resource]:
    if kept := takeover.node_conf(node):
        return [file_resource(_NODE, kept)]
    return [
        file_resource(_NODE, configuration.node_conf(node.facts)),
        file_resource(_CGROUP, configuration.cgroup_conf(node.facts)),
    ]


def _state(node: Here) -> list[Resource]:
    whole = node.deployment
    return [RestoredState(coming.state_folder(whole), coming.slurm_user(whole)), *accounting.enrolment(node)]


def _cluster_wide_files(node: Here) -> list[Resource]:
    gres = file_resource(_GRES, coming.gres_conf(node.deployment))
    conf = file_resource(_SLURM, coming.slurm_conf(node.deployment))
    return [SlurmConf(conf.path, conf.content), Revocable(gres.path, gres.content)]


def _as_the_controller_runs(node: Here) -> list[Resource]:
    """No node gets a configuration that the controller has refused."""
    whole, name = node.deployment, node.deployment.cluster.controller.name
    controller = whole.hosts.get(name)
    if controller and controller in controller.state.failed_hosts and name not in whole.postponed:
        raise ClusterError(SOURCE_NODE_NOT_READY.on(node.node.name, what="slurm.conf", source=name))
    return _cluster_wide_files(node)


def _has_no_node_yet(whole: Deployment) -> bool:
    """Older releases of slurmctld then refuse to start."""
    compute = [place for pool in whole.layout.pools.values() for place in pool]
    return whole.executing and bool(compute) and all(map(configuration.awaits_driver, compute))


def _slurmctld(node: Here) -> list[Resource]:
    if _has_no_node_yet(node.deployment):
        return []
    return [Slurmctld("slurmctld", [_SLURM, _GRES, _NODE], ["scontrol", "show", "partition"])]


def _slurmd(node: Here) -> list[Resource]:
    whole = node.deployment
    unit = file_resource(_SLURMD_UNIT, render("slurm/slurmd.service", can_raise=node.facts.can_raise_limits))
    if whole.executing and configuration.awaits_driver(whole.layout.nodes[node.node.name]):
        return [unit]
    watched = [_SLURM, _GRES, _NODE, _CGROUP, _SLURMD_UNIT]
    slurmd = Service("slurmd", watched, ["scontrol", "show", "slurmd"])
    return [unit, *membership.held_back(node), slurmd, Registered(node.node.name)]


def _once_it_runs(node: Here) -> list[Resource]:
    whole = node.deployment
    if _has_no_node_yet(whole):
        return []
    if node.node is whole.cluster.controller:
        return [*accounting.limits(node), *backups.timer(node)]
    return [Witness(coming.cluster_name(whole))]


def _controllers_part(node: Here) -> list[Resource]:
    """All that a backup must precede."""
    parts = (_packages, _confinement, accounting.database, _cluster_wide_files, accounting.limits)
    return [resource for part in parts for resource in part(node)]
