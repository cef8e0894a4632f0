"""The depot: while a deploy runs, the controller downloads Debian packages once, for all nodes that ask.

A node asks for what its own apt would download, and checks it against its own signed package lists. So the
depot is not trusted, and is not needed either: apt downloads whatever has not arrived. Requests are signed
with a key that the deploy hands out over SSH, so that no user can make root download anything.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from muster.node import leash
from muster.node.patience import scaled
from muster.node.resources.commands import attempt
from muster.node.resources.downloads import Downloads, Proxy, downloading

LISTING_OPTIONS = ("--print-uris", "-oAcquire::ForceHash=SHA256")

# An address with a password stays on its node.
_LISTED = re.compile(
    r"^'((?:https?|mirror\+\w+):[^'@]+)' ([^\s/]+) (\d+) SHA256:([0-9a-f]{64})$", re.MULTILINE
)
_CONNECT_SECONDS = 5
# For all that a node asks for. It may need as long again for its own downloads.
_DOWNLOAD_SECONDS = 1800
_MOST_REQUEST_BYTES = 8192
# The controller may have the driver to install too, and slurmctld must still be able to write its state.
_SPARE_BYTES = 6 * 2**30


class Depot(TypedDict):
    address: str
    port: int
    key: str


class Archive(NamedTuple):
    uri: str
    file: str
    size: int
    sha256: str


def listed(listing: str) -> list[Archive]:
    """From the output of `apt-get install` with LISTING_OPTIONS."""
    return [Archive(uri, file, int(size), digest) for uri, file, size, digest in _LISTED.findall(listing)]


def collect(depot: Depot, archives: Sequence[Archive], cache: Path) -> None:
    """Put them into apt's `cache`, up to the first that the depot fails to deliver: each could take long."""
    deadline = time.monotonic() + scaled(_DOWNLOAD_SECONDS)
    with suppress(OSError):
        for archive in archives:
            # apt empties this folder, and takes a file in the cache itself for whole by its size alone.
            draft = cache / "partial" / f"muster-{archive.sha256}"
            try:
                if _receive(depot, archive, draft, deadline) != archive.sha256:
                    return
                draft.replace(cache / archive.file)
            finally:
                draft.unlink(missing_ok=True)


def _receive(depot: Depot, archive: Archive, draft: Path, deadline: float) -> str:
    request, digest = json.dumps(archive).encode(), hashlib.sha256()
    with socket.create_connection((depot["address"], depot["port"]), scaled(_CONNECT_SECONDS)) as sender:
        sender.sendall(b"%s %s\n" % (_signature(depot["key"], request), request))
        # Without FIN from a controller that has lost its power, only this ends the wait early.
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
            sender.setsockopt(socket.IPPROTO_TCP, option, 5)
        with open(draft, "wb", opener=_anew) as file:
            while file.tell() <= archive.size and (left := deadline - time.monotonic()) > 0:
                sender.settimeout(left)
                if not (block := sender.recv(2**20)):
                    break
                digest.update(block)
                file.write(block)
            file.flush()
            os.fsync(file.fileno())
    return digest.hexdigest()


# Both folders belong to the account _apt, so root follows no link in them.
def _unless_a_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _anew(path: str, flags: int) -> int:
    Path(path).unlink(missing_ok=True)
    return os.open(path, flags | os.O_EXCL, 0o644)


def serve(address: str, key: str, proxy: Proxy) -> None:
    """Be the depot for as long as the deploy is heard."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a shutdown, too, removes the downloads
    with offering(address, key, proxy, Path("/var/tmp")) as depot:
        leash.answer({"port": depot["port"]})
        leash.wait_until_dropped()


@contextmanager
def offering(address: str, key: str, proxy: Proxy, parent: Path) -> Iterator[Depot]:
    """The downloads are kept in a folder in `parent`, which goes with the depot."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = scaled(120)

        def handle(self) -> None:
            with suppress(OSError):
                signature, _, request = self.rfile.readline(_MOST_REQUEST_BYTES).strip().partition(b" ")
                if hmac.compare_digest(signature, _signature(key, request)):
                    path = shelf.get(Archive(*json.loads(request)))
                    with open(path, "rb", opener=_unless_a_link) as file:
                        self.connection.sendfile(file)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    with downloading(proxy) as downloads, tempfile.TemporaryDirectory(prefix="muster-", dir=parent) as folder:
        shelf = _Shelf(Path(folder), downloads)
        with Server((address, 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield {"address": address, "port": server.server_address[1], "key": key}
            finally:
                server.shutdown()


class _Shelf:
    def __init__(self, folder: Path, downloads: Downloads) -> None:
        self._folder, self._downloads = folder, downloads
        self._one_at_a_time = threading.Lock()
        self._tried: set[str] = set()
        with suppress(LookupError, PermissionError):
            shutil.chown(folder, "_apt")  # apt downloads as that account

    def get(self, archive: Archive) -> Path:
        """Where it is, unless its one download has failed."""
        path = self._folder / archive.sha256
        if archive.sha256 not in self._tried:
            with self._one_at_a_time:
                if archive.sha256 not in self._tried:
                    self._download(archive, path)
                    self._tried.add(archive.sha256)
        return path

    def _download(self, archive: Archive, path: Path) -> None:
        if shutil.disk_usage(self._folder).free > archive.size + _SPARE_BYTES:
            helper = ["/usr/lib/apt/apt-helper", *self._downloads.apt_options, "download-file"]
            wanted = [archive.uri, str(path), f"SHA256:{archive.sha256}"]
            if attempt(*helper, *wanted, seconds=_DOWNLOAD_SECONDS, env=self._downloads.env).returncode:
                path.unlink(missing_ok=True)


def _signature(key: str, request: bytes) -> bytes:
    return hmac.new(key.encode(), request, "sha256").hexdigest().encode()
