"""The `muster` command. Each command imports what it needs when it runs, so that starting stays quick."""

import gc
from typing import Annotated

import typer

from muster.cli import (
    backup,
    cancel,
    clean,
    deploy,
    doctor,
    explain,
    init,
    jobs,
    lab,
    lint,
    logs,
    node,
    render,
    revert,
    run,
    shell,
    status,
    upgrade,
    verify,
)
from muster.cli.exec import execute
from muster.cli.importing import import_manifest

app = typer.Typer(
    name="muster",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command()(deploy.plan)
app.command()(deploy.deploy)
app.command()(upgrade.upgrade)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(revert.revert)
app.command()(doctor.doctor)
app.command()(verify.verify)
app.command()(run.run)
app.command()(render.render)
app.command("import")(import_manifest)
app.command()(lint.lint)
app.command()(explain.explain)
app.command()(jobs.jobs)
app.command()(logs.logs)
app.command()(cancel.cancel)
app.command()(clean.clean)
app.command()(status.status)
app.command()(shell.shell)
app.command("exec")(execute)
app.add_typer(node.app, name="node")
app.add_typer(lab.app, name="lab")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"muster {version('muster-cluster')}")
        raise typer.Exit


@app.callback()
def _muster(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a few Linux machines into a GPU cluster that is proven to train across nodes."""


def main(*, administration: bool = True) -> None:
    """The copy on a login node has only the commands for running jobs."""
    gc.set_threshold(50_000)  # by default, the collector searches the growing imports again and again
    if not administration:
        for_administrators = (
            init.init,
            deploy.plan,
            deploy.deploy,
            upgrade.upgrade,
            backup.backup,
            backup.restore,
            revert.revert,
        )
        app.registered_commands = [c for c in app.registered_commands if c.callback not in for_administrators]
        app.registered_groups = []
    app(prog_name="muster")
