"""Installing MariaDB, whose package takes a half-made data folder for a whole one."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from muster.findings import ClusterError
from muster.node.accounting.database import DATA, SERVER_PACKAGE, data_folder
from muster.node.resources import disk
from muster.node.resources.commands import attempt, run
from muster.node.resources.packages import Packages, missing

_OWN_DATABASES = {"mysql", "performance_schema", "sys"}
# As in the package's postinst, which ignores the program's failure.
_MAKE = "mariadb-install-db --rpm --cross-bootstrap --user=mysql --disable-log-bin --skip-test-db"


@dataclass(frozen=True)
class PackagesWithDatabase(Packages):
    """A note stands from before the install finds the data folder empty until that folder is whole.

    Without the note the folder is never touched, however broken it looks.
    """

    def pending(self) -> str | None:
        return super().pending() or (f"finish making {DATA}" if _note().exists() else None)

    def apply(self) -> None:
        if _is_unfinished():
            _set_aside()
        if not _contents() and missing([SERVER_PACKAGE]):
            disk.remember(_note(), "")
        if missing(self.names):
            super().apply()
        if _is_unfinished():
            _set_aside()
            _make()
        _note().unlink(missing_ok=True)


def _contents() -> list[Path]:
    """What MariaDB has put there. The flag is the package's."""
    return [path for path in DATA.glob("*") if path.name != "lost+found" and not path.match("debian-*.flag")]


def _is_unfinished() -> bool:
    """Any sign that the site has put it to use since says no."""
    return (
        _note().exists()
        and not any(DATA.glob("*_upgrade_info"))  # mariadb-install-db writes it last
        and {path.name for path in _contents() if path.is_dir()} <= _OWN_DATABASES
        and data_folder() == DATA
        and attempt("systemctl", "is-active", "mariadb").returncode != 0
    )


def _set_aside() -> None:
    """The folder itself stays, as it may be a mount or a link."""
    attempt("systemctl", "stop", "mariadb", seconds=180)  # it may be failing to start, again and again
    if contents := _contents():
        aside = tempfile.mkdtemp(prefix=f"{DATA.name}.unfinished-", dir=DATA.parent)
        for path in contents:
            shutil.move(path, aside)


def _make() -> None:
    try:
        run(*_MAKE.split(), seconds=600, env={"TMPDIR": ""})
    except ClusterError:
        # On a full disk, each try would otherwise keep the room that was freed for it.
        attempt("rm", "-rf", "--", *map(str, _contents()))
        raise


def _note() -> Path:
    return disk.STATE / "begun" / SERVER_PACKAGE
