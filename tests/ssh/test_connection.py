import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.findings import ClusterError
from muster.node.resources import blocks, commands, files
from muster.spec import Cluster
from muster.ssh import child_environment, connect, fan_out
from tests.support.sshd import closed_port, make_key, running_sshd


def connection(sshd, **changes):
    cluster = Cluster(name="t", nodes={"n1": {"address": "127.0.0.1"}}, ssh=sshd.ssh_settings() | changes)
    return connect(cluster.nodes["n1"])


def finding_of(work):
    with pytest.raises(ClusterError) as raised:
        work()
    (finding,) = raised.value.findings
    assert finding.nodes == ("n1",)
    return finding


def refusal(sshd, **changes):
    return finding_of(lambda: connection(sshd, **changes).run(["true"], timeout=30))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.text(st.sampled_from("a '\"\\$`()!*\n;é%-")), min_size=1, max_size=4))
def test_arguments_arrive_byte_for_byte(sshd, arguments):
    done = connection(sshd).run(["printf", r"%s\0", *arguments], timeout=30)
    assert done.stdout.decode().split("\0")[:-1] == arguments


def test_a_commands_own_status_255_is_not_a_lost_connection(sshd):
    done = connection(sshd).run(["sh", "-c", "cat; exit 255"], stdin=b"\xff\0", timeout=30)
    assert (done.returncode, done.stdout) == (255, b"\xff\0")


def test_many_commands_share_one_login(tmp_path):
    with running_sshd(tmp_path) as sshd:
        results, findings = fan_out(
            lambda word: connection(sshd).run(["echo", word], timeout=30).stdout, {w: w for w in "abcde"}
        )
        assert (results, findings) == ({word: f"{word}\n".encode() for word in "abcde"}, [])
        assert sshd.log.read_text().count("Accepted publickey") == 1


def test_one_nodes_failure_does_not_stop_the_others(sshd):
    nodes = {"down": connection(sshd, port=closed_port()), "up": connection(sshd)}
    results, findings = fan_out(lambda node: node.run(["true"], timeout=30).returncode, nodes)
    assert results == {"up": 0}
    assert [finding.id for finding in findings] == ["node-unreachable"]
    assert "Connection refused" in findings[0].evidence


def test_a_command_has_a_deadline(sshd):
    assert finding_of(lambda: connection(sshd).run(["sleep", "5"], timeout=0.5)).id == "node-timeout"


def test_an_unknown_host_key_is_refused_unless_new_ones_are_accepted(sshd, tmp_path):
    known_hosts = tmp_path / "odd name"
    assert refusal(sshd, known_hosts=known_hosts).id == "host-key-unknown"
    accepting = connection(sshd, known_hosts=known_hosts, host_keys="accept-new")
    assert accepting.run(["true"], timeout=30).returncode == 0
    assert "ssh-ed25519" in known_hosts.read_text()


@pytest.mark.parametrize("policy", ["strict", "accept-new"])
def test_a_changed_host_key_is_refused_whatever_the_users_configuration_says(sshd, tmp_path, policy):
    (tmp_path / "known").write_text(f"[127.0.0.1]:{sshd.port} {make_key(tmp_path / 'other')}")
    (tmp_path / "config").write_text("StrictHostKeyChecking no\n")
    found = refusal(sshd, known_hosts=tmp_path / "known", config=tmp_path / "config", host_keys=policy)
    assert found.id == "host-key-changed"
    assert "SHA256:" in found.evidence


def test_a_key_that_is_not_authorised_is_a_refused_login(sshd, tmp_path):
    make_key(tmp_path / "other")
    assert refusal(sshd, key=tmp_path / "other").id == "ssh-login-refused"


def test_a_chain_of_jump_hosts_is_used_and_each_logged_in_to_once(tmp_path):
    with running_sshd(tmp_path) as sshd:
        hop = f"{sshd.user}@127.0.0.1:{sshd.port}"
        for _ in range(2):
            assert connection(sshd, jump=f"{hop},{hop}").run(["echo", "in"], timeout=30).stdout == b"in\n"
        assert sshd.log.read_text().count("Accepted publickey") == 3


def test_a_jump_hosts_key_is_checked_and_its_failure_is_blamed_on_it(sshd, tmp_path):
    with running_sshd(tmp_path) as stranger:
        found = refusal(sshd, jump=f"127.0.0.1:{stranger.port}")
    assert found.id == "jump-host-failed"
    assert "Host key verification failed" in found.evidence


def test_a_node_function_gets_its_arguments_and_returns_its_result(sshd, tmp_path):
    (tmp_path / "é\n").write_bytes(b"\0")
    assert connection(sshd).call(files.read_secret, str(tmp_path / "é\n"), timeout=30) == "AA=="


def test_a_node_functions_findings_name_the_node(sshd):
    found = finding_of(
        lambda: connection(sshd).call(commands.run, sys.executable, "-c", "exit('no')", timeout=30)
    )
    assert (found.id, found.evidence) == ("command-failed", "no")


def test_a_crash_on_the_node_shows_its_traceback(sshd):
    found = finding_of(lambda: connection(sshd).call(blocks.encode, 1, timeout=30))
    assert found.id == "node-step-failed"
    assert "AttributeError" in found.evidence


def test_a_step_that_meets_a_full_disk_says_so(sshd, tmp_path):
    (tmp_path / "some").write_text("bytes")
    copy = (str(tmp_path / "some"), "/dev/full")
    found = finding_of(lambda: connection(sshd).call(shutil.copyfile, *copy, timeout=30))
    assert (found.id, "No space left" in found.evidence) == ("disk-full", True)


def test_processes_that_share_their_sockets_log_in_once(tmp_path):
    program = (
        "import json, sys; from muster.spec import Cluster; from muster.ssh import connect\n"
        "cluster = Cluster(name='t', nodes={'n1': {'address': '127.0.0.1'}}, ssh=json.loads(sys.argv[1]))\n"
        "print(flush=True); input()\n"
        "sys.exit(connect(cluster.nodes['n1']).run(['true'], timeout=30).returncode)"
    )
    with running_sshd(tmp_path) as sshd:
        argv = [sys.executable, "-c", program, json.dumps(sshd.ssh_settings())]
        options = {"env": child_environment(), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        children = [subprocess.Popen(argv, **options) for _ in range(3)]
        for child in children:
            child.stdout.readline()
        for child in children:
            child.stdin.write(b"\n")
            child.stdin.flush()
        assert [(child.communicate(), child.returncode)[1] for child in children] == [0, 0, 0]
        assert sshd.log.read_text().count("Accepted publickey") == 1
