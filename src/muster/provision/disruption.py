"""Changes that could harm a job. They are made on an idle node, and postponed on a busy one."""

import atexit
from collections.abc import Iterator
from functools import partial

from pyinfra.api import Host

from muster.findings import ClusterError, Finding
from muster.findings.causes import disruption as causes
from muster.findings.causes.upgrade import UNFINISHED
from muster.node import holding
from muster.node.resources.health import Rechecked
from muster.node.resources.resource import Resource
from muster.node.upgrade import notes
from muster.provision import events, guard, reboots
from muster.provision.deployment import Here
from muster.provision.operations import Complete, Step, Wanted, converge, custom, expect, look_again
from muster.provision.reboots import Reason
from muster.provision.runner import REBOOT_DATA
from muster.provision.snapshot import Snapshot
from muster.provision.transport import call
from muster.report.changes import Detail
from muster.ssh import connect
from muster.ssh.leash import Leash

_ASK_SECONDS = 90


def when_idle(node: Here, title: str, wanted: Wanted, complete: Complete | None = None) -> None:
    """Like `ensure_current`. The node takes no new jobs from the first such change until `release`."""
    expect(node, wanted)
    due: list[Resource] = []

    def hold(host: Host) -> Iterator[Step]:
        resources = [] if is_postponed(node) else wanted(node)
        first = next(filter(None, map(Snapshot.of(host).pending, resources)), None)
        due[:] = resources if first and (not host.state.is_executing or _hold(node, host, first)) else []
        yield from ()

    # All nodes ask first: a change to the controller's network would leave the others unable to.
    custom(f"{title}: look for jobs", hold)
    custom(
        title, lambda host: converge(host, due, complete, marks={"drain": "it waits until the node is idle"})
    )


def reboot(node: Here, reason: Reason) -> None:
    """Reboot where `reason` gives one, if that is allowed. Nodes that others depend on go last."""
    whole = node.deployment
    rebooted: set[str] = whole.once("rebooted", set)

    def steps(host: Host, *, last: bool) -> Iterator[Step]:
        if last != reboots.is_depended_on(whole.cluster, node.node) or is_postponed(node):
            return
        if not (why := reason(node)):
            return
        if not host.state.is_executing:
            events.change(host, f"reboot, given --reboot: {why}", Detail({"reboot": ""}))
        elif host.data.get(REBOOT_DATA) is not True:
            _postpone(node, host, causes.REBOOT_NEEDED.on(host.name, reason=why))
        elif reboots.is_this_machine(host):
            _postpone(node, host, causes.REBOOT_OF_THIS_MACHINE.on(host.name, reason=why))
        elif _hold(node, host, f"reboot, as {why}", for_reboot=True):
            events.change(host, f"reboot: {why}", Detail({"reboot": ""}))
            rebooted.add(host.name)
            yield Step(partial(_reboot, node, host, reason))

    def renew_lock(host: Host) -> Iterator[Step]:
        if any(reboots.is_depended_on(whole.cluster, whole.cluster.nodes[name]) for name in rebooted):
            with events.stopping_the_deploy():
                whole.once(("lock", *sorted(rebooted)), lambda: guard.renew(whole.cluster))
        yield from ()

    look_again(node)
    custom("Reboot", partial(steps, last=False))
    custom("Reboot what others depend on", partial(steps, last=True))
    custom("Keep the cluster locked", renew_lock)
    look_again(node)


def release(node: Here) -> None:
    """Let jobs back on. Only the deploy's last call acts, so that no job starts between two changes."""
    calls: list[object] = node.deployment.once(("releases", node.node.name), list)
    calls.append(this := object())
    in_service = [holding.InService(node.node.name)]
    is_checked = node.deployment.cluster.scheduler == "slurm" and "compute" in node.node.roles
    rechecked = [Rechecked(node.node.name)] if is_checked else []
    expect(node, lambda _: [*in_service, *rechecked])

    def steps(host: Host) -> Iterator[Step]:
        if host.state.is_executing and calls[-1] is this:
            _drop(node)
            # A node that waits for its reboot is half changed, and stays drained.
            if not is_postponed(node):
                yield from converge(host, in_service)
                yield from converge(host, rechecked)

    custom("Let jobs back on", steps)


def is_postponed(node: Here) -> bool:
    return node.node.name in node.deployment.postponed


def _hold(node: Here, host: Host, change: str, *, for_reboot: bool = False) -> bool:
    if not node.deployment.upgrading and call(host, notes.is_kept, timeout=_ASK_SECONDS):
        _postpone(node, host, UNFINISHED.on(host.name, evidence=f"Waiting to: {change}"))
        return False
    owners = call(host, holding.slurm_clients, timeout=_ASK_SECONDS) if for_reboot else []
    owners = owners or _take_or_keep(node, host)
    if owners:
        _drop(node)
        evidence = "\n".join([f"Waiting to: {change}", *(f"In use by {owner}" for owner in owners[:10])])
        _postpone(node, host, causes.CHANGE_POSTPONED.on(host.name, evidence=evidence))
    return not owners


def _take_or_keep(node: Here, host: Host) -> list[str]:
    """Returns whoever makes the node busy. A hold does not keep out a program that is started by hand."""
    holds = _holds(node)
    if host.name in holds and holds[host.name].holds():
        return list(call(host, holding.owners_of, host.name, timeout=_ASK_SECONDS))
    leash = holds[host.name] = Leash(connect(node.node), holding.hold, host.name)
    atexit.register(leash.drop)
    return list(leash.answer["owners"])


def _drop(node: Here) -> None:
    if leash := _holds(node).pop(node.node.name, None):
        leash.drop()


def _holds(node: Here) -> dict[str, Leash]:
    return node.deployment.once("holds", dict)


def _postpone(node: Here, host: Host, finding: Finding) -> None:
    node.deployment.postponed.add(host.name)
    events.findings([finding])
    # pyinfra exits 1 for a host in this set. `fail_hosts` would also drop it from the remaining operations.
    host.state.failed_hosts.add(host)


def _reboot(node: Here, host: Host, reason: Reason) -> None:
    reboots.reboot_and_wait(node, host, before_waiting=lambda: _drop(node))
    Snapshot.of(host).forget()
    node.deployment.probe_again(host)
    if why := reason(node):
        raise ClusterError(causes.REBOOT_DID_NOT_HELP.on(host.name, reason=why))
