"""Running apt and dpkg unattended, and asking apt what it has and what it would do."""

from __future__ import annotations

import re
import shlex
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from muster.findings import ClusterError
from muster.findings.causes.deploy import PACKAGE_INSTALL_FAILED
from muster.node.patience import scaled
from muster.node.resources.commands import attempt, tail
from muster.node.resources.depot import LISTING_OPTIONS, Depot, collect, listed
from muster.node.resources.downloads import Downloads, Proxy, downloading
from muster.node.resources.resource import RUN

_LOCK_SECONDS = 600
_INSTALL_SECONDS = 1800
RUN_SECONDS = _LOCK_SECONDS + _INSTALL_SECONDS
_LISTS_FRESH_SECONDS = 600
_UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    # New services stay down until they are configured, and needrestart leaves the running ones alone.
    "SYSTEMD_OFFLINE": "1",
    "NEEDRESTART_SUSPEND": "1",
}
_KEEP_CONFIGURATION = ["--force-confdef", "--force-confold"]


@dataclass(frozen=True)
class Offer:
    name: str
    version: str
    source: str  # its URL, without a slash at the end


@dataclass(frozen=True)
class Outcome:
    """What an install would do."""

    installs: dict[str, str]  # the version of each package that is added or replaced
    removals: list[str]


class Apt:
    def __init__(self, proxy: Proxy, downloads: Downloads) -> None:
        self.proxy, self.downloads = proxy, downloads
        self._update_errors = ""

    def update(self, *, sources_changed: bool = False) -> None:
        """A dead source must not stop an install that does not need it, so complaints are only kept."""
        stamp = RUN / "apt-updated"
        if sources_changed:
            stamp.unlink(missing_ok=True)
        if stamp.exists() and time.time() - stamp.stat().st_mtime < _LISTS_FRESH_SECONDS:
            return
        done = self.get("--error-on=any", "update")
        self._update_errors = tail(done, 4) if done.returncode else ""
        if not done.returncode:
            stamp.touch()

    def get(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        options = [f"-oDpkg::Options::={option}" for option in _KEEP_CONFIGURATION]
        argv = ["apt-get", *self.downloads.apt_options, *options, "-q", "-y", "--no-install-recommends"]
        return _when_unlocked(*argv, *arguments, env={**self.downloads.env, **_UNATTENDED})

    def install(self, *arguments: str) -> str:
        """`arguments` are apt's options and packages."""
        done = self.get("install", *arguments)
        if done.returncode:
            names = " ".join(word for word in arguments if "-" not in (word[0], word[-1]))
            raise ClusterError(PACKAGE_INSTALL_FAILED.on(packages=names, evidence=self.explain(tail(done))))
        return done.stdout

    def install_through(self, depot: Depot | None, *arguments: str) -> None:
        """`install`, with the downloads taken from the depot as far as it delivers them."""
        if depot:
            collect(depot, listed(self.get("install", *LISTING_OPTIONS, *arguments).stdout), _cache())
        self.install(*arguments)

    def foresee(self, *arguments: str) -> Outcome:
        steps = self.install("--simulate", *arguments)
        return Outcome(
            dict(re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", steps, re.MULTILINE)),
            re.findall(r"^(?:Remv|Purg) (\S+)", steps, re.MULTILINE),
        )

    def explain(self, evidence: str) -> str:
        """A source that could not be read is often the reason behind it."""
        return f"{self._update_errors}\n{evidence}"


@contextmanager
def using_apt(proxy: Proxy) -> Iterator[Apt]:
    # dpkg refuses all work after an interrupted run until this is done. If it fails, apt will say why.
    dpkg("--configure", "--pending")
    with downloading(proxy) as downloads:
        apt = Apt(proxy, downloads)
        apt.update()
        if broken := _half_installed():
            for package in broken:
                _revive_init_script(package)
            # A plain install takes such a package for the newest version, and succeeds without it.
            apt.get("install", "--reinstall", "--no-remove", *broken)
        yield apt


def _cache() -> Path:
    assignment = attempt("apt-config", "shell", "FOLDER", "Dir::Cache::archives/d").stdout
    return Path("".join(shlex.split(assignment)).removeprefix("FOLDER="))


def _half_installed() -> list[str]:
    """What a dpkg that was killed while unpacking has left. Those that were being removed are not wanted."""
    shown = "--showformat=${db:Status-Abbrev} ${binary:Package}\n"
    return re.findall(r"^[ih](?:H.|.R) (\S+)", attempt("dpkg-query", "--show", shown).stdout, re.MULTILINE)


def _revive_init_script(package: str) -> None:
    """Removing a package disables its script. Only an install undoes that, and a reinstall is an upgrade."""
    listing = attempt("dpkg-query", "--listfiles", package).stdout.splitlines()
    files = [path for path in map(Path, listing) if path.is_file()]
    was_removed = all(path.is_relative_to("/etc") for path in files)
    for script in (path for path in files if was_removed and path.parent == Path("/etc/init.d")):
        script.chmod(script.stat().st_mode | 0o111)


def dpkg(*arguments: str) -> subprocess.CompletedProcess[str]:
    return _when_unlocked("dpkg", *_KEEP_CONFIGURATION, *arguments, env=_UNATTENDED)


def hold(names: Iterable[str]) -> subprocess.CompletedProcess[str]:
    return _when_unlocked("apt-mark", "hold", *names, env=_UNATTENDED)


def offers(names: Iterable[str]) -> list[Offer]:
    """Every version that a source has of exactly these packages. Each one's newest comes first."""
    names = set(names)
    # Without the option, apt takes a name that it does not know for a regular expression.
    listing = attempt("apt-cache", "-oAPT::Cmd::Pattern-Only=true", "madison", *sorted(names), seconds=180)
    rows = re.findall(r"^ *(\S+) \| +(\S+) \| (\S+) .*Packages$", listing.stdout, re.MULTILINE)
    return [Offer(name, version, source.rstrip("/")) for name, version, source in rows if name in names]


def _when_unlocked(*argv: str, env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """apt's own DPkg::Lock::Timeout covers neither `apt-get update` nor dpkg."""
    deadline = time.monotonic() + scaled(_LOCK_SECONDS)
    while True:
        done = attempt(*argv, seconds=_INSTALL_SECONDS, env=env)
        locked = "Could not get lock" in done.stderr or "locked by another process" in done.stderr
        if not (done.returncode and locked) or time.monotonic() > deadline:
            return done
        time.sleep(2)
