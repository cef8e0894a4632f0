"""Undoing the deploys on one node, from what it has noted of them. It can be killed and run again."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from muster.facts.system import parse_mounts
from muster.findings import ClusterError
from muster.findings.causes.deploy import WRITE_FAILED
from muster.node import admission, bundle, changes, drains, holding, probe, retirement, roster, storage
from muster.node.controller import state
from muster.node.occupancy import has_our_root
from muster.node.resources import blocks, disk, ledger, resource
from muster.node.resources.commands import attempt, run
from muster.node.resources.firewall import FirewallOpening
from muster.node.resources.job_logins import OpenLogins
from muster.node.resources.nfs import Exports, Unmounted
from muster.node.resources.roster import Released

Step = tuple[str, Callable[[], object]]

_FOLDERS = (Path("/opt/muster"), Path("/var/cache/muster"), bundle.COMPILED)
# The packages stay, and so do the services that a machine with those needs, such as the driver's
# and the clock's.
_OF_THE_CLUSTER = ("muster-backup.timer", "slurmd", "slurmctld", "slurmdbd", "mariadb", "munge")


def users(name: str) -> list[str]:
    """Whoever would notice."""
    resource.use_standard_environment()
    queue = admission.queue_if_controller()
    queued = [f"{user} (Slurm job {job})" for job, user, *_ in queue or ()]
    # A revert that was interrupted has disabled it.
    if queue is None and attempt("systemctl", "is-enabled", "slurmctld").returncode == 0:
        queued = ["perhaps Slurm jobs, as slurmctld does not answer. If it is not to run, disable it"]
    return [*(queued or holding.owners_of(name)), *retirement.look(leaving=True)["owners"], *_programs()]


def revert(dry: bool) -> list[str]:
    resource.use_standard_environment()
    if dry:
        return [what for what, _ in _steps()]
    done = []
    with resource.one_at_a_time():
        for what, step in _steps():
            try:
                step()
            except OSError as error:
                raise ClusterError(WRITE_FAILED.on(step=what, reason=error)) from None
            done.append(what)
        if done:
            _forget()
    return done


def _steps() -> Iterator[Step]:
    """Each is worked out when the one before has been taken."""
    mounts, services = storage.look([], [])["ours"], changes.collect()["services"]
    ties: list[resource.Resource] = [
        OpenLogins(),
        *(Released(name) for name in roster.look(ask_sshd=False)["members"]),
        *(Unmounted(path, mounts[path]) for path in sorted(mounts, reverse=True)),
        Exports(None),
    ]
    yield from ((what, tie.apply) for tie in ties if (what := tie.pending()))
    own = sorted(name for name in services if name.startswith("muster-") and name not in _OF_THE_CLUSTER)
    for name in (name for name in (*_OF_THE_CLUSTER, *own) if services.get(name) == "stop"):
        yield f"stop {name}", partial(_stop, name)
    if (firewall := FirewallOpening([])).pending():
        yield "close the firewall's opening", firewall.apply
    for file in changes.collect()["files"]:
        if not any(Path(file["path"]).is_relative_to(folder) for folder in _FOLDERS):
            verb = "remove" if file["change"] == "created" else "put back"
            yield f"{verb} {file['path']}", partial(_put_back, Path(file["path"]))
    mounted = [Path(mount.path) for mount in parse_mounts(Path("/proc/mounts").read_text(errors="replace"))]
    for path in (path for folder in _FOLDERS for path in _unmounted(folder, mounted)):
        yield f"remove {path}", partial(run, "rm", "-rf", "--", str(path), seconds=600)
    for name in sorted(services, key=lambda name: name != "munge"):
        if services[name] != "stop":
            yield f"{services[name]} {name}", partial(_reread, name, services[name])


def _unmounted(path: Path, mounted: Sequence[Path]) -> Iterator[Path]:
    """All of it but what the site has mounted there."""
    if path in mounted or not os.path.lexists(path):
        return
    if any(mount.is_relative_to(path) for mount in mounted):
        for inner in sorted(path.iterdir()):
            yield from _unmounted(inner, mounted)
    else:
        yield path


def _stop(name: str) -> None:
    # The rails keep their addresses until the next boot, as this very login may come through one.
    now = [] if name.startswith("muster-rails") else ["--now"]
    if attempt("systemctl", "show", "--value", "-pLoadState", "--", name).stdout.strip() == "loaded":
        run("systemctl", "disable", *now, "--", name, seconds=180)
        attempt("systemctl", "reset-failed", "--", name)


def _put_back(path: Path) -> None:
    copies = disk.copies().get(path, [])
    before, now = changes.earlier(path, copies), None if path.is_symlink() else disk.read(path)
    is_untouched = disk.is_as_written(path) and len(copies) <= bool(before.copy)
    if now is not None and not disk.is_as_written(path):
        disk.keep_copy(path, now)
    if before.shared and now is not None and not is_untouched:
        theirs = blocks.without_muster(blocks.decode(now), path)
        disk.replace(path, blocks.encode(theirs), stat.S_IMODE(path.stat().st_mode))
    elif before.copy:
        owner = (before.owner[0], before.owner[1]) if before.owner else None
        disk.replace(path, Path(before.copy).read_bytes(), before.mode or _mode_of(path), owner)
    else:
        path.unlink(missing_ok=True)
        if before.link:
            path.symlink_to(before.link)
        for folder in before.folders:
            with suppress(OSError):  # it holds something else by now
                Path(folder).rmdir()
    disk.forget(path)


def _mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644


def _reread(name: str, how: str) -> None:
    run("systemctl", "daemon-reload")
    if how == "restart":
        run("systemctl", "try-restart", "--", name, seconds=180)
    else:
        attempt("systemctl", "kill", "--kill-who=main", "--signal=HUP", "--", name)


def _forget() -> None:
    """The copies stay, and so does the list of packages and accounts."""
    run("systemctl", "daemon-reload")
    for path in disk.changed_paths():
        disk.forget(path)
    for folder in (disk.STATE / "started", disk.STATE / "begun", disk.STATE / "held", state.note("")):
        shutil.rmtree(folder, ignore_errors=True)
    drains.unmark()
    with ledger.amended() as noted:
        noted.services.clear()
    changes.write_list()


def _programs() -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program = (process / "exe").readlink()
            if program.is_relative_to(_FOLDERS[0]) and has_our_root(process.name):
                yield f"{probe.owner_of(process.name)} (pid {process.name}, {program})"
