"""Installing a driver, in place of any other, as one set from one source at one version."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.facts.driver import PINNING, Driver, Origin, Package, branch_of
from muster.findings import ClusterError
from muster.findings.causes.driver import NOT_OFFERED, WOULD_DISTURB
from muster.node.resources import packages, sources
from muster.node.resources.apt import RUN_SECONDS, Apt, offers, using_apt
from muster.node.resources.depot import Depot
from muster.node.resources.downloads import Proxy
from muster.node.resources.nvidia import kernel, repository
from muster.node.resources.nvidia.holds import DriverHeld
from muster.node.resources.nvidia.stock import Spellings, Stock, exactly, has, installed, members
from muster.node.resources.resource import Resource

# The holds stay in place throughout. They give way to this one run of apt, and to no other.
REPLACING = ("--allow-downgrades", "--allow-change-held-packages", "--ignore-hold")
_RELEASES_TRIED = 3
# Parts of a driver that do not carry its version.
_FITTINGS = re.compile(r"linux-\w+-nvidia-|nvidia-(support|installer-cleanup|kernel-common|prime)|glx-")


@dataclass(frozen=True)
class DriverPackages(Resource):
    version: str  # a branch, or a whole version
    origin: Origin
    matched: Sequence[Spellings]  # at the driver's version. The first says which kernel module it is
    optional: Sequence[Spellings]  # likewise, where the source has them
    others: Sequence[str]
    prebuilt: Sequence[str]  # Ubuntu's signed modules. Without them, DKMS builds for `kernels`
    kernels: Sequence[str]
    flavours: Sequence[str]
    components: Sequence[str]  # of the distribution's archive
    repository: sources.Repository  # NVIDIA's
    proxy: Proxy
    depot: Depot | None = field(default=None, repr=False)  # only `apply` needs it

    @property
    def seconds(self) -> float:
        return 5 * RUN_SECONDS

    def pending(self) -> str | None:
        present = Driver(packages=tuple(members())).packaged
        complete = (
            present is not None
            and (present.origin, present.whole) == (self.origin, True)
            and all(has(spellings, self.version) for spellings in self.matched)
            and not packages.missing([*self.others, *self.prebuilt])
        )
        if complete:
            return None
        names = " ".join([*(spellings[0] for spellings in self.matched), *self.others, *self.prebuilt])
        instead = f", in place of {present.version}" if present and present.whole else ""
        return f"install the NVIDIA driver {self.version}{instead}: {names}"

    def apply(self) -> None:
        with using_apt(self.proxy) as apt:
            stock = self._stock(apt)
            # Everything that can be known to fail does so before the first package changes.
            release, arguments = self._transaction(apt, stock)
            self._pin(apt, stock)
            with kernel.building():
                apt.install_through(self.depot, *REPLACING, stock.pins(apt, release), *arguments)
        DriverHeld().apply()

    def _stock(self, apt: Apt) -> Stock:
        """Sources are added only where the node's own lack something."""

        def look() -> Stock:
            return Stock.of(self.origin, self.repository["url"])

        if self.origin == "nvidia":
            repository.add_unless(
                apt, self.repository, lambda: bool(look().releases(self.matched, self.version))
            )
        else:
            sources.enable_components(apt, self.components)
        stock = look()
        if not stock.releases(self.matched, self.version):
            raise stock.lack(apt, self.matched, self.version)
        if absent := set(self.prebuilt) - {offer.name for offer in offers(self.prebuilt)}:
            raise ClusterError(NOT_OFFERED.on(what=" ".join(sorted(absent)), evidence=apt.explain("")))
        return stock

    def _transaction(self, apt: Apt, stock: Stock) -> tuple[str, list[str]]:
        """For the newest release that can be installed: an archive's parts are not always in step."""
        for_kernels = self._for_kernels()
        failures = []
        for release in stock.releases(self.matched, self.version)[:_RELEASES_TRIED]:
            wanted = exactly(stock.find(spellings, release) for spellings in (*self.matched, *self.optional))
            stale = [p for p in members() if self._is_stale(p, stock, release)]
            arguments = [*wanted, *self.others, *for_kernels, *(f"{p.qualified}-" for p in stale)]
            try:
                return release, _completed(apt, stock, release, arguments)
            except ClusterError as error:
                failures.append(error)
        raise failures[0]

    def _for_kernels(self) -> list[str]:
        if not self.prebuilt:
            return kernel.headers(self.kernels, self.flavours)
        # The modules bring the newest kernel's image, but only these bring that kernel's other drivers.
        metas = (f"linux-{kind}{flavour}" for flavour in self.flavours for kind in ("", "image-"))
        return [*self.prebuilt, *(package.name for package in installed(*metas))]

    def _is_stale(self, package: Package, stock: Stock, release: str) -> bool:
        if package.is_prebuilt:
            return _series(package.name) not in map(_series, self.prebuilt)
        if package.is_dkms:
            return package.name not in self.matched[0]
        apart = package.name in self.others or package.name.startswith(PINNING)
        return not apart and not stock.find([package.name], release)

    def _pin(self, apt: Apt, stock: Stock) -> None:
        """NVIDIA's package that keeps apt to a branch goes in by itself, as apt reads pins when it starts."""
        name = PINNING + self.version.partition(".")[0]
        wanted = {offer.name for offer in stock.own if offer.name == name}
        present = {package.name for package in members() if package.name.startswith(PINNING)}
        if wanted != present:
            # Without --purge, the former branch's pins would stay.
            apt.install(*REPLACING, "--purge", *wanted, *(f"{former}-" for former in present - wanted))


def _completed(apt: Apt, stock: Stock, release: str, arguments: list[str]) -> list[str]:
    """With those of the driver's packages that apt would leave behind at the former version."""
    options = [*REPLACING, stock.pins(apt, release)]
    outcome = apt.foresee(*options, *arguments)
    touched = {name.partition(":")[0] for name in (*outcome.installs, *outcome.removals)}
    behind = [
        f"{package.qualified}={offer.version}"
        for package in members()
        if package.name not in touched
        and (offer := stock.find([package.name], release))
        and offer.version != package.version
    ]
    if behind:
        outcome = apt.foresee(*options, *arguments, *behind)
    if later := [name for name in outcome.installs if _is_of_another_branch(name, release)]:
        what = f"the branch {branch_of(release)}, whose packages only lead on to another"
        raise ClusterError(NOT_OFFERED.on(what=what, evidence=f"apt would install {' '.join(later)}"))
    own = {package.name for package in members()}
    if lost := [n for n in outcome.removals if n.partition(":")[0] not in own and not _FITTINGS.match(n)]:
        harm, remedy = f"remove {' '.join(lost)}", "Remove those yourself if they can go"
        raise ClusterError(WOULD_DISTURB.on(what=f"the driver {release}", harm=harm, remedy=remedy))
    return [*arguments, *behind]


def _is_of_another_branch(name: str, release: str) -> bool:
    named = re.match(r"(?:lib)?nvidia-[a-z-]+-(\d{3})\b", name)
    return bool(named and int(named[1]) != branch_of(release))


def _series(prebuilt: str) -> str:
    """Its name without the kernel's."""
    return re.sub(r"(linux-modules-nvidia-\d+(-server)?(-open)?)-.*", r"\1", prebuilt)
