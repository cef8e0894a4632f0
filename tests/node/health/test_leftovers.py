"""The epilog's clearing up, on real processes that these tests start, and a folder for /dev/shm."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from muster.node.health import leftovers
from muster.ssh.line import Lines
from muster.ssh.local import LocalConnection

UID = os.getuid()
# No process but those of these tests can have it.
NODE = f"test-{secrets.token_hex(8)}"
IN_JOB = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": NODE}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a shell command. Only what it starts counts as the user's."""
    started = []

    def popen(command, shell="/bin/sh", **variables):
        argv = [shell, "-c", f"{command}\n"]
        process = subprocess.Popen(
            argv, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        started.append(process)
        process.said = process.stdout.readline().strip()
        return process

    def of_user(uid, everyones=leftovers._of_user):
        ours = {word for process in started for word in (str(process.pid), process.said)}
        return (process for process in everyones(uid) if process.name in ours)

    monkeypatch.setattr(leftovers, "_of_user", of_user)
    monkeypatch.setattr(leftovers, "_GRACE_SECONDS", 0.3)
    monkeypatch.setattr(leftovers, "SHM", tmp_path / "shm")
    leftovers.SHM.mkdir()
    yield popen
    for process in started:
        process.communicate("", timeout=20)


WAIT = "echo; read _"


def segment(name, age=30):
    (path := leftovers.SHM / name).write_bytes(bytes(4096))
    os.utime(path, (time.time() - age,) * 2)
    return path


def remove(uid=UID):
    return sorted(leftovers.remove_segments(uid, lambda: time.time() - 60))


def test_the_jobs_processes_are_ended_even_if_they_ignore_sigterm(start):
    meek, stubborn = start(WAIT, **IN_JOB), start(f"trap '' TERM; {WAIT}", **IN_JOB)
    assert sorted(leftovers.end_processes("7", UID, NODE)) == sorted([meek.pid, stubborn.pid])
    assert (meek.wait(20), stubborn.wait(20)) == (-15, -9)


@pytest.mark.parametrize(
    ("variables", "uid"),
    [
        ({}, UID),
        (IN_JOB | {"SLURM_JOB_ID": "77"}, UID),
        ({"SLURM_JOB_ID": "7"}, UID),
        ({"NOTE": "SLURM_JOB_ID=7", "SLURMD_NODENAME": NODE}, UID),
        (IN_JOB | {"SLURM_SCRIPT_CONTEXT": "prolog_slurmd"}, UID),
        (IN_JOB, UID + 1),
    ],
    ids=["tmux", "another job", "salloc's shell", "a mention", "a prolog's daemon", "another user"],
)
def test_no_other_process_is_touched(start, variables, uid):
    process = start(WAIT, **variables)
    assert (leftovers.end_processes("7", uid, NODE), process.poll()) == ([], None)


def test_a_process_of_a_step_that_still_runs_belongs_to_another_job(start, tmp_path):
    stepd = shutil.copy("/bin/sh", tmp_path / "slurmstepd")
    step = start(f"SLURM_JOB_ID=7 SLURMD_NODENAME={NODE} /bin/sh -c 'echo $$; read _'; true", shell=stepd)
    assert f"SLURMD_NODENAME={NODE}".encode() in (leftovers.PROC / step.said / "environ").read_bytes()
    assert leftovers.end_processes("7", UID, NODE) == []


def test_only_the_segments_of_the_jobs_own_time_are_removed(start, tmp_path):
    ours = ["nccl-Ab3dE9", "sem.mp-x1y2", "torch_4711_2290_0"]
    for name in (*ours, "imagenet.tar", "torch_model.pt", "psm_dataset"):
        segment(name)
    segment("torch_1_1_0", age=120)
    (leftovers.SHM / "torch_2_2_0").symlink_to(segment("data"))
    (leftovers.SHM / "nccl-folder").mkdir()
    assert remove(UID + 1) == []
    assert leftovers.remove_segments(UID, lambda: None) == []
    assert remove() == ours
    assert len(list(leftovers.SHM.iterdir())) == 7


def test_a_segment_that_any_process_has_open_stays(start):
    held, _ = segment("nccl-held"), segment("nccl-free")
    with held.open("rb"):
        assert remove() == ["nccl-free"]


def test_a_segment_that_a_living_program_may_have_made_stays_but_a_shell_protects_none(start):
    segment("torch_1_1_0")
    start(WAIT)
    segment("torch_2_2_0", age=0)
    assert remove() == ["torch_1_1_0", "torch_2_2_0"]
    segment("torch_3_3_0")
    start("import sys; print(flush=True); sys.stdin.read()", shell=sys.executable)
    segment("torch_4_4_0", age=0)
    assert remove() == ["torch_3_3_0"]


def test_a_client_that_follows_the_run_protects_no_segment():
    lines = Lines(LocalConnection("here"), None)
    server = Path("/proc", str(lines.call(os.getppid, timeout=30)))
    assert b"python" in (server / "maps").read_bytes()
    assert not leftovers._may_share(server)
