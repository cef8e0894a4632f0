"""A driver and its companions are gigabytes, which the controller downloads once for all nodes."""

import atexit
import secrets
from collections.abc import Iterator
from dataclasses import replace

from pyinfra.api import Host

from muster.findings import ClusterError
from muster.node.resources import depot
from muster.node.resources.depot import Depot
from muster.node.resources.nvidia.companions import FabricManager, Tools
from muster.node.resources.nvidia.install import DriverPackages
from muster.node.resources.resource import Resource
from muster.provision import needs
from muster.provision.deployment import Deployment, Here, Once
from muster.provision.operations import Step, custom
from muster.ssh import connect
from muster.ssh.leash import Leash


def with_depot(node: Here, wanted: Resource) -> Resource:
    whole = node.deployment
    with_gpus = [name for name in whole.selected if whole.seen[name].facts.pci_gpus]
    if len(with_gpus) > 1 and isinstance(wanted, DriverPackages | FabricManager | Tools):
        return replace(wanted, depot=_of(whole).opened())
    return wanted


def close_depot(node: Here) -> None:
    """What follows needs the controller's disk, or reboots it."""

    def steps(_: Host) -> Iterator[Step]:
        _of(node.deployment).close()
        yield from ()

    custom("Remove the shared downloads", steps)


def _of(whole: Deployment) -> "_OnTheController":
    return whole.once("depot", lambda: _OnTheController(whole))


class _OnTheController:
    def __init__(self, whole: Deployment) -> None:
        self._whole = whole
        self._once = Once()
        self._leash: Leash | None = None
        atexit.register(self.close)

    def opened(self) -> Depot | None:
        """None if the controller cannot be a depot, as before a reboot gives it its training address."""
        return self._once("open", self._open)

    def close(self) -> None:
        leash, self._leash, self._once = self._leash, None, Once()
        if leash:
            leash.drop()

    def _open(self) -> Depot | None:
        whole, key = self._whole, secrets.token_hex(32)
        controller, proxy = whole.cluster.controller, needs.proxy(whole.cluster, whole.record)
        address = whole.layout.nodes[controller.name].address
        try:
            self._leash = Leash(connect(controller), depot.serve, address, key, proxy)
        except ClusterError:
            return None
        return {"address": address, "port": self._leash.answer["port"], "key": key}
