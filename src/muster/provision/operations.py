"""The few operations from which components are made. They read one snapshot, and write atomically."""

import base64
import contextlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pyinfra.api import Host, State, operation
from pyinfra.api.command import PyinfraCommand
from pyinfra.context import host as current_host

from muster.findings import MusterError
from muster.node.resources import resource
from muster.node.resources.blocks import Edited
from muster.node.resources.code import NodeCode
from muster.node.resources.files import File
from muster.node.resources.packages import Packages
from muster.node.resources.resource import Resource
from muster.node.resources.services import Service
from muster.provision import events, guard, needs, shortcuts
from muster.provision.deployment import Here
from muster.provision.marks import detail
from muster.provision.snapshot import Snapshot
from muster.provision.transport import call

Wanted = Callable[[Here], Sequence[Resource]]
# Adds to a resource what only applying it needs, such as the address of a sender that is started for it.
Complete = Callable[[Resource], Resource]

shortcuts.install()


def packages(here: Here, names: Sequence[str]) -> None:
    proxy = needs.proxy(here.deployment.cluster, here.deployment.record)
    ensure("Packages", Packages(names, proxy))


def file(path: str, content: str | bytes | None, *, mode: int = 0o644, owner: str = "root") -> None:
    """A file that is wholly muster's. With no content, it is removed."""
    ensure(path, file_resource(path, content, mode=mode, owner=owner))


def file_resource(path: str, content: str | bytes | None, *, mode: int = 0o644, owner: str = "root") -> File:
    raw = content.encode() if isinstance(content, str) else content
    return File(path, None if raw is None else base64.b64encode(raw).decode(), mode, owner)


def service(
    name: str, *, restart_on: Sequence[str] = (), ready: Sequence[str] = (), reload: bool = False
) -> None:
    ensure(f"Service {name}", Service(name, restart_on, ready, reload))


def ensure(title: str, *wanted: Resource) -> None:
    """One operation for any number of resources, which are applied in order."""
    Snapshot.of(current_host).expect(wanted)
    custom(title, lambda host: converge(host, wanted))


def ensure_current(node: Here, title: str, wanted: Wanted, complete: Complete | None = None) -> None:
    """`ensure`, for resources that depend on facts which an earlier step of this deploy may change."""
    expect(node, wanted)
    custom(title, lambda host: converge(host, wanted(node), complete))


def expect(node: Here, wanted: Wanted) -> None:
    """Most deploys change no facts, and then one snapshot serves these resources too."""
    with contextlib.suppress(MusterError):  # it is raised again when the operation's turn comes
        Snapshot.of(current_host).expect(wanted(node))


def look_again(node: Here) -> None:
    """Probe a host that the deploy has changed, and bring the hardware record and the layout up to date."""
    whole = node.deployment

    def probe(host: Host) -> Iterator[Step]:
        if Snapshot.of(host).changed:
            Snapshot.of(host).changed = False
            whole.probe_again(host)
        yield from ()

    def lay_out(host: Host) -> Iterator[Step]:
        if whole.probes:
            with events.stopping_the_deploy():
                whole.once(("layout", whole.probes), whole.lay_out_again)
        yield from ()

    custom("Look again", probe)
    # An operation of its own, so that all hosts have been probed: half of a pool would look mixed.
    custom("Record the hardware", lay_out)


def custom(title: str, steps: Callable[[Host], Iterator["Step"]]) -> None:
    """An operation that decides only when its turn comes, as one that depends on another host must."""
    host = current_host.state.inventory.get_host(current_host.name)
    _operation(steps=lambda: steps(host), name=title)


def converge(
    host: Host,
    wanted: Sequence[Resource],
    complete: Complete | None = None,
    *,
    marks: Mapping[str, str] | None = None,
) -> Iterator["Step"]:
    """A step for each resource that differs. `marks` are for the plan, beside each resource's own."""
    snapshot = Snapshot.of(host)
    # All at once, so that 50 new accounts do not cost 50 more snapshots. The node checks again as it applies.
    for one, what in [(one, snapshot.pending(one)) for one in wanted]:
        if not host.state.is_executing:
            what = _foresee(snapshot, one, what)
        if what:
            shown = None if host.state.is_executing else snapshot.difference(one)
            events.change(host, what, detail(one, what, shown, marks))
            yield Step(partial(_apply, host, one, complete))


class Step(PyinfraCommand):
    """Work whose MusterError fails this host alone. An exception in an operation would end every host."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__()
        self._work = work

    def execute(self, state: State, host: Host, connector_arguments: Any) -> bool:
        try:
            self._work()
        except MusterError as error:
            events.findings(error.findings)
            return False
        return True


@operation()
def _operation(steps: Callable[[], Iterator[Step]]) -> Generator[Step, None, None]:
    if not current_host.state.is_executing:
        # pyinfra stops at the first command when it plans, and the plan should name them all.
        with events.stopping_the_deploy():
            planned = list(steps())
        yield from planned
        return
    try:
        yield from steps()
    except MusterError as error:
        yield _failing(error)


def _failing(error: MusterError) -> Step:
    def fail() -> None:
        raise error

    return Step(fail)


def _foresee(snapshot: Snapshot, wanted: Resource, what: str | None) -> str | None:
    if what and isinstance(wanted, NodeCode):  # several components ask for it
        what, snapshot.planned_code = None if snapshot.planned_code else what, True
    if what and isinstance(wanted, File | Edited) and not what.startswith("set "):
        snapshot.planned_paths.add(wanted.path)
    if not what and isinstance(wanted, Service) and snapshot.planned_paths.intersection(wanted.restart_on):
        return wanted.restart
    return what


def _apply(host: Host, wanted: Resource, complete: Complete | None) -> None:
    guard.check()
    wanted = complete(wanted) if complete else wanted
    Snapshot.of(host).forget()
    Snapshot.of(host).changed = Snapshot.of(host).has_applied = True
    call(host, resource.apply, wanted.to_json(), timeout=wanted.seconds)
