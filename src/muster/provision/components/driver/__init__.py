"""The NVIDIA driver, with Fabric Manager where there are NVSwitches, and DCGM on request."""

from collections.abc import Callable
from functools import partial

from pyinfra.api import deploy

from muster.checks.driver import works
from muster.findings import ClusterError, Finding
from muster.node.resources.resource import Resource
from muster.provision import disruption, needs
from muster.provision.components.driver import outcome
from muster.provision.components.driver.obstacles import uses_gpus
from muster.provision.components.driver.sharing import close_depot, with_depot
from muster.provision.components.driver.stages import Stages
from muster.provision.deployment import Here, here
from muster.provision.operations import Wanted, ensure_current, look_again
from muster.spec import Cluster
from muster.spec.driver import DriverPlan, plan_driver


@deploy("NVIDIA driver")
def nvidia_driver(cluster: Cluster) -> None:
    """Take each GPU node to a driver that sees its GPUs. Call it before `slurm`, which needs their names."""
    node = here(cluster)
    install(node)
    build(node)
    disruption.reboot(node, reboot_reason)
    start(node)


def install(node: Here) -> None:
    disruption.when_idle(node, "Driver", _stage(Stages.driver), partial(with_depot, node))
    look_again(node)


def build(node: Here) -> None:
    ensure_current(node, "Kernel modules", _stage(Stages.modules))
    disruption.when_idle(node, "Fabric Manager", _stage(Stages.fabric_packages), partial(with_depot, node))
    close_depot(node)
    ensure_current(node, "Holds", _stage(Stages.holds, harmless=True))
    look_again(node)
    disruption.when_idle(node, "Load the driver", _stage(Stages.loading))


def start(node: Here) -> None:
    ensure_current(node, "Check the GPUs", _judge)
    ensure_current(node, "Persistence", _stage(Stages.persistence, harmless=True))
    disruption.when_idle(node, "Start Fabric Manager", _stage(Stages.fabric_services))
    ensure_current(node, "Check the fabric", _stage(Stages.fabric_state))
    ensure_current(node, "DCGM", _stage(Stages.dcgm, harmless=True), partial(with_depot, node))
    close_depot(node)
    disruption.release(node)


def _plan(node: Here, *, even_if_postponed: bool = False) -> DriverPlan | None:
    if not uses_gpus(node.node) or (disruption.is_postponed(node) and not even_if_postponed):
        return None
    plan = plan_driver(node.node.gpu, node.facts)
    if isinstance(plan, Finding):
        raise ClusterError(plan)
    return plan


def _stage(resources: Callable[[Stages], list[Resource]], *, harmless: bool = False) -> Wanted:
    """A `harmless` stage also serves a working driver on a node whose other changes have to wait."""

    def wanted(node: Here) -> list[Resource]:
        plan, whole = _plan(node, even_if_postponed=harmless and works(node.facts)), node.deployment
        if not (plan and plan.real) or (plan.install and disruption.is_postponed(node)):
            return []
        return resources(Stages(plan, node.node.gpu, node.facts, needs.proxy(whole.cluster, whole.record)))

    return wanted


def reboot_reason(node: Here) -> str | None:
    plan = _plan(node)
    return outcome.reboot_reason(plan, node.node.gpu, node.facts) if plan else None


def _judge(node: Here) -> list[Resource]:
    if node.deployment.executing and (plan := _plan(node)) and (fault := outcome.fault(plan, node.facts)):
        raise ClusterError(fault)
    return []
