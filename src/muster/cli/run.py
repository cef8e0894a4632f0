"""`muster run`."""

import contextlib
import json
import signal
import sys
from typing import Annotated

import typer

from muster.cli.job_options import JobArguments, takes_job
from muster.cli.options import JsonOption, reporting
from muster.cli.target_options import ClusterFileOption, HostsOption, OnOption, SshConfigOption, target_from

_INTERRUPTED = 130


@takes_job
def run(
    job: JobArguments,
    cluster_file: ClusterFileOption = None,
    hosts: HostsOption = None,
    on: OnOption = None,
    ssh_config: SshConfigOption = None,
    ignore_slurm: Annotated[
        bool, typer.Option("--ignore-slurm", help="Run over SSH although Slurm schedules the nodes.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Print the run's id once it is handed over, and return.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan. Start, copy and import nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a job through Slurm or over SSH, show its output, and exit with its status.

    Example: muster run --nodes 2 -- train.py --lr 1e-4
    """
    from muster.launch import attach, summary
    from muster.launch.backend import Status
    from muster.launch.submit import Submission
    from muster.report.terminal import print_findings

    _end_as_interrupted()
    with reporting(as_json):
        loaded = job.load()
        target = target_from(cluster_file, hosts, on, ssh_config)
        submission = Submission(target, loaded, ignore_slurm=ignore_slurm, say=_say)
        status: Status | None = None
        try:
            launch = submission.rehearse() if dry_run else submission.start()
            print_findings(launch.notes)
            if not dry_run:
                _say("\n".join(summary.heading(launch)))
                status = Status("queued" if launch.plan.allocation else "starting")
            if not (dry_run or detach):
                status = attach.attach(target, launch.plan, output=sys.stderr if as_json else sys.stdout)
        except KeyboardInterrupt:
            if submission.handed_over is None:
                raise typer.Exit(_INTERRUPTED) from None
            launch = submission.handed_over
            status = attach.cancel(target, launch.plan)
    from muster.launch import postmortem  # only now, so that its imports do not delay the start
    from muster.report.explanation import print_ending

    explanation = postmortem.of_ending(target, launch.plan, status) if status else None
    if as_json:
        print(json.dumps(summary.as_json(target, launch, status, explanation), indent=2))
    elif dry_run:
        print(summary.plan_text(target, launch))
    elif status and status.exit_status is None:
        _say(f"Follow it with `muster logs -f {launch.plan.id}`.")
        print(launch.plan.id)
    elif status and (ending := summary.ending(launch, status)):
        _say(ending)
    if explanation and not as_json:
        with contextlib.suppress(OSError):
            print_ending(explanation, sys.stderr)
    raise typer.Exit((status and status.exit_status) or 0)


def _end_as_interrupted() -> None:
    """Until the run is attached, a `kill` or a closed terminal tidies up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _say(text: str) -> None:
    from muster.report.terminal import printable

    with contextlib.suppress(OSError):  # a terminal that has gone must not keep a run from being cancelled
        print(printable(text), file=sys.stderr, flush=True)
