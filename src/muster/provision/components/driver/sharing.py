"""A driver and its companions are gigabytes, which the controller downloads once for all nodes."""

import atexit
import secrets
from dataclasses import replace

from muster.findings import ClusterError
from muster.node.resources import depot
from muster.node.resources.depot import Depot
from muster.node.resources.nvidia.companions import FabricManager, Tools
from muster.node.resources.nvidia.install import DriverPackages
from muster.node.resources.resource import Resource
from muster.provision import needs
from muster.provision.deployment import Deployment, Here
from muster.ssh import connect
from muster.ssh.leash import Leash


def with_depot(node: Here, wanted: Resource) -> Resource:
    whole = node.deployment
    with_gpus = [name for name in whole.selected if whole.seen[name].facts.pci_gpus]
    if len(with_gpus) > 1 and isinstance(wanted, DriverPackages | FabricManager | Tools):
        # A reboot of the controller ends its depot, and is followed by a new layout.
        return replace(wanted, depot=whole.once(("depot", whole.layouts), lambda: _open(whole)))
    return wanted


def _open(whole: Deployment) -> Depot | None:
    """None if the controller cannot be one, as before a reboot gives it its training address."""
    controller, key = whole.cluster.controller, secrets.token_hex(32)
    address = whole.layout.nodes[controller.name].address
    try:
        leash = Leash(
            connect(controller), depot.serve, address, key, needs.proxy(whole.cluster, whole.record)
        )
    except ClusterError:
        return None
    atexit.register(leash.drop)
    return {"address": address, "port": leash.answer["port"], "key": key}
