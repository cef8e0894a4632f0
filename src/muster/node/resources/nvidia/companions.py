"""Packages that go beside a driver and must not change it: Fabric Manager, NVLSM and DCGM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.facts.driver import Origin, Package
from muster.findings import ClusterError
from muster.findings.causes.driver import NOT_OFFERED, WOULD_DISTURB
from muster.node.resources import packages, sources
from muster.node.resources.apt import RUN_SECONDS, Apt, Outcome, offers, using_apt
from muster.node.resources.depot import Depot
from muster.node.resources.downloads import Proxy
from muster.node.resources.nvidia import repository
from muster.node.resources.nvidia.install import REPLACING
from muster.node.resources.nvidia.stock import Spellings, Stock, exactly, has, members
from muster.node.resources.resource import Resource

# Neither holds a library or a module of the driver, so they can go beside a runfile's too.
_FABRIC = ("nvidia-fabricmanager", "libnvidia-nscq")


@dataclass(frozen=True)
class FabricManager(Resource):
    """It starts only at exactly the driver's version."""

    version: str
    origin: Origin | None  # the driver's
    spellings: Spellings
    library: Spellings  # where the source has it
    components: Sequence[str]
    repository: sources.Repository
    proxy: Proxy
    depot: Depot | None = field(default=None, repr=False)  # only `apply` needs it

    @property
    def seconds(self) -> float:
        return 4 * RUN_SECONDS

    def pending(self) -> str | None:
        return None if has(self.spellings, self.version) else f"install Fabric Manager {self.version}"

    def apply(self) -> None:
        with using_apt(self.proxy) as apt:
            stock = self._stock(apt)
            found = [o for names in (self.spellings, self.library) if (o := stock.find(names, self.version))]
            former = [p for p in members() if p.name.startswith(_FABRIC) and p.release != self.version]
            stale = [f"{p.qualified}-" for p in former if p.name not in {offer.name for offer in found}]
            arguments = [*REPLACING, stock.pins(apt, self.version), *exactly(found), *stale]
            _spare_the_driver(apt.foresee(*arguments), "Fabric Manager", packaged=self.origin is not None)
            apt.install_through(self.depot, *arguments)

    def _stock(self, apt: Apt) -> Stock:
        """The driver's own source if that still has the version. Ubuntu's keeps only the newest."""

        def offering(origin: Origin | None) -> Stock | None:
            stock = Stock.of(origin, self.repository["url"])
            return stock if stock.find(self.spellings, self.version) else None

        if self.origin == "distribution":
            sources.enable_components(apt, self.components)
            if stock := offering("distribution"):
                return stock
        repository.add_unless(apt, self.repository, lambda: bool(offering("nvidia")))
        if stock := offering("nvidia") or offering(None):
            return stock
        raise Stock.of(None, self.repository["url"]).lack(apt, [self.spellings], self.version)


@dataclass(frozen=True)
class Tools(Resource):
    """From NVIDIA's repository, whatever the driver's source. They have versions of their own."""

    names: Sequence[str]
    recommends: bool
    version: str  # the driver's
    origin: Origin | None
    repository: sources.Repository
    proxy: Proxy
    depot: Depot | None = field(default=None, repr=False)  # only `apply` needs it

    @property
    def seconds(self) -> float:
        return 4 * RUN_SECONDS

    def pending(self) -> str | None:
        return packages.Packages(self.names, self.proxy).pending()

    def apply(self) -> None:
        absent = packages.missing(self.names)

        def unoffered() -> list[str]:
            return sorted(set(absent) - {offer.name for offer in offers(absent)})

        with using_apt(self.proxy) as apt:
            repository.add_unless(apt, self.repository, lambda: not unoffered())
            if lacking := unoffered():
                raise ClusterError(NOT_OFFERED.on(what=" ".join(lacking), evidence=apt.explain("")))
            pins = Stock.of(self.origin, self.repository["url"]).pins(apt, self.version)
            arguments = [pins, "--no-remove", *(["--install-recommends"] if self.recommends else []), *absent]
            _spare_the_driver(apt.foresee(*arguments), " ".join(absent), packaged=self.origin is not None)
            apt.install_through(self.depot, *arguments)


def _spare_the_driver(outcome: Outcome, what: str, *, packaged: bool) -> None:
    present = {package.name for package in members()}
    changed = [
        name
        for name, version in outcome.installs.items()
        if name in present or (not packaged and Package(name, version).moves_with_driver)
    ]
    if harmed := [name for name in (*changed, *outcome.removals) if not name.startswith(_FABRIC)]:
        harm = f"change the driver that is there ({' '.join(harmed)})"
        remedy = "Install it yourself, or have the deploy replace the driver by naming one in `gpu.driver`"
        raise ClusterError(WOULD_DISTURB.on(what=what, harm=harm, remedy=remedy))
