"""Ways to wreck a deploy that is under way, and the state of a lab that must come out the same."""

import os
import shlex
import signal
import subprocess
from contextlib import contextmanager, suppress

from tests.support.runs import eventually

# Kills apt with all that it has started, as soon as one of the given files holds the given text.
_AMBUSH = """
import contextlib, glob, os, subprocess, sys, time
def is_reached():
    try:
        return any(sys.argv[2].encode() in open(path, "rb").read(2**16) for path in glob.glob(sys.argv[1]))
    except OSError:
        return False
while not (found := subprocess.getoutput("pgrep -f '^apt-get .* install'").split()):
    time.sleep(0.02)
# dpkg has a session of its own, and shares only the login's cgroup.
scope = open(f"/proc/{found[0]}/cgroup").read().strip().rpartition("::")[2]
while not is_reached():
    time.sleep(0.001)
for process in open(f"/sys/fs/cgroup{scope}/cgroup.procs").read().split():
    with contextlib.suppress(ProcessLookupError):
        os.kill(int(process), 9)
"""
DPKG_STATES = ("half-installed", "unpacked", "half-configured")

_FOLDERS = "/etc /usr/local /opt/muster /home/*/.ssh /var/lib/muster/code"
# Copies that useradd and ldconfig keep, and a Python environment's thousands of files.
_SKIPPED = r"\( -name '*-' -o -name ld.so.cache -o -name __pycache__ -o -path '*/envs/*/*' \) -prune"
_SERVICES = "munge mariadb slurmdbd slurmctld slurmd muster-backup.timer"
_STATE = f"""
find {_FOLDERS} {_SKIPPED} -o -printf 'mode %p %y %m %u:%g %l\\n'
find {_FOLDERS} {_SKIPPED} -o -type f -print0 | xargs -0 sha256sum | awk '{{print "content", $2, $1}}'
find /var/lib/muster /usr -name '*.muster*~' -o -name '*.dpkg-new' -o -name '*.dpkg-tmp'
dpkg-query -W -f 'package ${{Package}} ${{Version}} ${{Status}}\\n'
dpkg --audit
dpkg --verify munge slurm-client slurmd slurmctld 2>&1
for unit in {_SERVICES}; do
    echo service $unit $(systemctl show --value -pActiveState,UnitFileState $unit)
done
for pair in slurm{{d,ctld}}:slurm/slurm.conf slurmdbd:slurm/slurmdbd.conf munge:munge/munge.key; do
    unit=${{pair%:*}}
    systemctl is-active --quiet $unit || continue
    started=$(date +%s%N -d "$(systemctl show --value --timestamp=us -pExecMainStartTimestamp $unit)")
    [ "$started" -gt "$(date +%s%N -r /etc/${{pair#*:}})" ] || echo "missed restart $unit"
done
[ ! -e /etc/slurm/slurmdbd.conf ] || sacctmgr -nP show association format=account,user | sed 's/^/share /'
true
"""


def state_of(lab):
    """Files, packages and services, without times. A daemon older than its file is a `missed restart`."""
    return {
        f"{host} {line}"
        for host in lab.settings()["nodes"]
        for line in lab.ssh(host, f"bash -c {shlex.quote(_STATE)}").stdout.splitlines()
    }


@contextmanager
def deploying(lab):
    """Leaving the block kills the deploy and all that it has started on this machine, with no warning."""
    process = lab.start_command("muster", "deploy", "-y", "--json", "--no-verify", start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def runs_on(process, seconds):
    """Let that much time pass. False if the deploy ended before."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.poll() is None


@contextmanager
def ambushing_dpkg(lab, host, text, files="/var/lib/dpkg/updates/*"):
    """Gives a function that says whether a package on the host is half installed."""
    lab.ssh(host, f"systemd-run -G -u ambush -p Nice=-10 python3 -c {shlex.join([_AMBUSH, files, text])}")
    try:
        yield lambda: bool(lab.ssh(host, "dpkg --audit", check=False).stdout)
    finally:
        lab.ssh(host, "systemctl stop ambush", check=False)


@contextmanager
def network_cut(lab, host, seconds):
    """The link comes back by itself, and leaving the block waits for that."""
    cut = f"sleep 0.2; ip link set eth0 down; sleep {seconds}; ip link set eth0 up; touch /run/reconnected"
    lab.ssh(host, f"rm -f /run/reconnected; systemd-run -G sh -c '{cut}'", check=False)
    try:
        yield
    finally:
        eventually(lambda: lab.ssh(host, "[ -e /run/reconnected ]", check=False).returncode == 0, 120)
