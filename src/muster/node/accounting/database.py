"""MariaDB, as root over its socket, and slurmdbd's way into it.

The password is made on the controller and is in slurmdbd.conf alone. MariaDB is only ever told its hash, so
no statement, log or complaint of MariaDB's can show it.
"""

from __future__ import annotations

import base64
import hashlib
import re
import secrets
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from muster.facts.controller import setting
from muster.findings import ClusterError
from muster.findings.causes.accounting import DATABASE_FAILED
from muster.node.patience import scaled
from muster.node.resources import disk, packages
from muster.node.resources.commands import attempt
from muster.node.resources.files import File
from muster.node.resources.resource import Resource

NAME = "slurm_acct_db"
LOGIN = "muster_slurmdbd"
SLURMDBD_CONF = "/etc/slurm/slurmdbd.conf"
SERVER_PACKAGE = "mariadb-server"
DATA = Path("/var/lib/mysql")
# Where the settings of a root with a password are, as Debian's own scripts expect them.
_DEBIAN_LOGIN = Path("/etc/mysql/debian.cnf")
_OTHER_SERVERS = ("mysql-server-8.0", "mysql-server-core-8.0", "mysql-server", "mysql-community-server")


def client(program: str) -> list[str]:
    """Root's ~/.my.cnf, which the clients read last, has the last word."""
    return [program, *([f"--defaults-extra-file={_DEBIAN_LOGIN}"] if _DEBIAN_LOGIN.exists() else [])]


def query(statements: str, what: str = "answer", seconds: float = 15) -> list[list[str]]:
    argv = [*client("mariadb"), "--batch", "--skip-column-names"]
    try:
        done = subprocess.run(argv, input=statements, capture_output=True, text=True, timeout=scaled(seconds))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ClusterError(DATABASE_FAILED.on(what=what, evidence=str(error))) from None
    if done.returncode:
        complaint = "\n".join(line for line in done.stderr.splitlines() if line.startswith("ERROR"))
        raise ClusterError(DATABASE_FAILED.on(what=what, evidence=complaint or done.stderr))
    return [line.split("\t") for line in done.stdout.splitlines()]


def has_tables() -> bool:
    tables = f"information_schema.tables WHERE table_schema = '{NAME}' AND table_name = 'cluster_table'"
    return bool(query(f"SELECT 1 FROM {tables}", seconds=5))


def look() -> tuple[bool | None, str | None]:
    """Whether Slurm's database is there, if that can be told, and what stands in the way of having one."""
    if len(packages.missing(_OTHER_SERVERS)) < len(_OTHER_SERVERS):
        return None, "mysql"
    try:
        return has_tables(), None
    except ClusterError as error:
        if "Access denied" in (complaint := error.findings[0].evidence):
            return None, complaint
    # MariaDB is down, or not installed.
    return (data_folder() / NAME).is_dir(), None


def data_folder() -> Path:
    named = re.findall(r"--datadir=(\S+)", attempt("mariadbd", "--print-defaults").stdout)
    return Path(named[-1]) if named else DATA


def password() -> str | None:
    """Only one of muster's making, so that it needs no quoting anywhere."""
    found = setting((disk.read(Path(SLURMDBD_CONF)) or b"").decode(errors="replace"), "StoragePass")
    return found if re.fullmatch(r"[0-9a-f]{48}", found) else None


def native_hash(secret: str) -> str:
    """As MariaDB's PASSWORD() gives it. The secret is 192 random bits, so SHA-1 costs nothing."""
    return "*" + hashlib.sha1(hashlib.sha1(secret.encode()).digest()).hexdigest().upper()


@dataclass(frozen=True)
class DaemonConf(File):
    """`content` lacks the password, which never leaves the node."""

    mode: int = 0o600

    def pending(self) -> str | None:
        return self._complete().pending()

    def apply(self) -> None:
        self._complete().apply()

    def _complete(self) -> File:
        content = (self._bytes or b"") + f"StoragePass={password() or secrets.token_hex(24)}\n".encode()
        return replace(
            File(self.path, None, self.mode, self.owner), content=base64.b64encode(content).decode()
        )


@dataclass(frozen=True)
class Database(Resource):
    """Slurm's database, and a login that reaches nothing else, from this host alone."""

    def pending(self) -> str | None:
        try:
            shown = query(f"SHOW GRANTS FOR {LOGIN}@localhost; SHOW DATABASES LIKE '{NAME}'")
        except ClusterError:
            shown = []
        rows, secret = [row[0] for row in shown], password()
        wanted = [native_hash(secret or ""), f"ALL PRIVILEGES ON `{NAME}`.*"]
        is_set = secret and NAME in rows and all(any(part in row for row in rows) for part in wanted)
        return None if is_set else f"give slurmdbd the database {NAME}"

    def apply(self) -> None:
        secret = password()
        if not secret:
            raise OSError(f"{SLURMDBD_CONF} has no password")
        query(
            f"CREATE DATABASE IF NOT EXISTS {NAME};"
            f"CREATE OR REPLACE USER {LOGIN}@localhost IDENTIFIED BY PASSWORD '{native_hash(secret)}';"
            f"GRANT ALL ON {NAME}.* TO {LOGIN}@localhost",
            "make slurmdbd's login",
        )
