import os
import resource
import signal
import sys
import time
import weakref
from pathlib import Path

from muster.node import execute, patience, probe
from muster.node.resources import blocks, commands, disk, files
from muster.ssh import fan_out, line
from muster.ssh.line import Lines
from muster.ssh.local import LocalConnection
from tests.ssh.test_connection import connection, finding_of
from tests.support.sshd import closed_port


def server_of(lines):
    """The parent of the process that serves a call."""
    stat = lines.call(commands.run, "sh", "-c", "cat /proc/$PPID/stat", timeout=30)
    return int(stat.rpartition(")")[2].split()[1])


def has_ended(pid):
    deadline = time.monotonic() + 30
    while Path("/proc", str(pid)).exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    return not Path("/proc", str(pid)).exists()


def test_one_process_serves_all_calls_and_none_meets_what_another_has_set(sshd):
    lines = Lines(connection(sshd), None)
    first = server_of(lines)
    lines.call(os.umask, 0o077, timeout=30)
    assert lines.call(os.umask, 0, timeout=30) != 0o077
    assert lines.call(patience.scale, timeout=30) == 1
    assert server_of(lines) == first


def test_requests_and_replies_may_be_larger_than_a_pipe(sshd, tmp_path):
    lines, text = Lines(connection(sshd), None), "é\nmuster-end:0\n" * 200_000
    assert lines.call(os.path.normcase, text, timeout=30) == text
    (tmp_path / "secret").write_bytes(b"\0")
    assert lines.call(files.read_secret, str(tmp_path / "secret"), timeout=30) == "AA=="


def test_a_finding_a_crash_and_a_killed_call_leave_the_line_working(sshd):
    lines = Lines(connection(sshd), None)
    first = server_of(lines)
    found = finding_of(lambda: lines.call(commands.run, sys.executable, "-c", "exit('no')", timeout=30))
    assert (found.id, found.evidence) == ("command-failed", "no")
    crash = finding_of(lambda: lines.call(blocks.encode, 1, timeout=30))
    assert (crash.id, "AttributeError" in crash.evidence) == ("node-step-failed", True)
    killed = finding_of(lambda: lines.call(commands.run, "sh", "-c", "kill -9 $PPID", timeout=30))
    assert (killed.id, killed.evidence) == ("node-step-failed", "exit status -9")
    assert server_of(lines) == first


def test_a_call_cannot_read_the_next_request(sshd):
    lines = Lines(connection(sshd), None)
    assert lines.call(os.readlink, "/proc/self/fd/0", timeout=30) == os.devnull


def test_a_line_that_has_died_is_replaced_before_anything_is_sent(sshd):
    lines = Lines(connection(sshd), None)
    first = server_of(lines)
    os.kill(first, signal.SIGKILL)
    assert server_of(lines) != first


def test_a_late_call_runs_on_to_its_end_and_its_answer_is_not_taken_for_the_next(sshd, tmp_path):
    lines = Lines(connection(sshd), None)
    first, gate, mark = server_of(lines), tmp_path / "gate", tmp_path / "mark"
    script = f"until [ -e {gate} ]; do sleep 0.05; done; touch {mark}"
    late = finding_of(lambda: lines.call(execute.run, ["sh", "-c", script], 60, timeout=1))
    assert late.id == "node-timeout"
    gate.touch()
    assert lines.call(probe.owner_of, "0", timeout=30) is None
    assert has_ended(first)
    assert mark.exists()


def test_on_this_very_machine_a_late_call_is_ended(tmp_path):
    lines, mark = Lines(LocalConnection("n1"), None), tmp_path / "pid"
    script = f"echo $PPID > {mark}; while [ -e {mark} ] && kill -0 $PPID; do sleep 0.05; done"
    server_of(lines)
    try:
        late = finding_of(lambda: lines.call(commands.run, "sh", "-c", script, timeout=2))
        assert late.id == "node-timeout"
        assert has_ended(int(mark.read_text()))
    finally:
        mark.unlink()


def test_a_line_that_nobody_has_any_more_is_closed(sshd):
    server = server_of(Lines(connection(sshd), None))
    assert has_ended(server)


def test_idle_lines_leave_most_descriptors_free(monkeypatch):
    monkeypatch.setattr(line, "_idle_anywhere", weakref.WeakSet())
    monkeypatch.setattr(resource, "getrlimit", lambda _: (16, 16))
    many = [Lines(LocalConnection("here"), None) for _ in range(4)]
    servers = [server_of(lines) for lines in many]
    assert [Path("/proc", str(pid)).exists() for pid in servers] == [True, True, False, False]


def test_calls_at_the_same_time_do_not_wait_for_each_other(sshd, tmp_path):
    lines = Lines(connection(sshd), None)

    def meet(pair):
        script = (
            f"touch {tmp_path / pair[0]}; until [ -e {tmp_path / pair[1]} ]; do sleep 0.05; done; echo $0"
        )
        return lines.call(commands.run, "sh", "-c", script, pair, timeout=30)

    assert fan_out(meet, {"a": "ab", "b": "ba"}) == ({"a": "ab\n", "b": "ba\n"}, [])


def test_an_unreachable_node_and_a_missing_account_are_named_as_for_a_single_call(sshd):
    down = Lines(connection(sshd, port=closed_port()), None)
    assert finding_of(lambda: down.call(disk.digest, timeout=30)).id == "node-unreachable"
    single = finding_of(lambda: connection(sshd).call(patience.scale, timeout=30, become="no-such-user"))
    nobody = Lines(connection(sshd), "no-such-user")
    assert finding_of(lambda: nobody.call(patience.scale, timeout=30)) == single
