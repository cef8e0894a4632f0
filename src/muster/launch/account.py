"""The account that a run belongs to, and the way to it on each node."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from muster.findings import Finding
from muster.findings.causes.users import LOGIN_NEEDS_JOB
from muster.ssh import Connection, fan_out
from muster.ssh.line import Lines

CALL_SECONDS = 45


@dataclass(frozen=True)
class Account:
    connections: Mapping[str, Connection]
    become: str | None = None
    """None: the account is the login itself."""
    _lines: dict[str, Lines] = field(default_factory=dict, init=False, repr=False, compare=False)

    def call(self, node: str, function: Callable[..., Any], *args: Any, timeout: float = CALL_SECONDS) -> Any:
        lines = self._lines.setdefault(node, Lines(self.connections[node], self.become))
        return lines.call(function, *args, timeout=timeout)

    def call_all(
        self, nodes: Iterable[str], function: Callable[..., Any], *args: Any, timeout: float = CALL_SECONDS
    ) -> tuple[dict[str, Any], list[Finding]]:
        return fan_out(lambda node: self.call(node, function, *args, timeout=timeout), {n: n for n in nodes})


def apart_from_refusals(findings: Sequence[Finding]) -> tuple[list[Finding], set[str]]:
    """The faults, and the nodes that are well but admit the caller only with a job."""
    refusing = {node for finding in findings if finding.id == LOGIN_NEEDS_JOB.id for node in finding.nodes}
    return [finding for finding in findings if finding.id != LOGIN_NEEDS_JOB.id], refusing
