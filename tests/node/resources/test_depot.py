"""The depot with apt's own downloader, against a source on loopback."""

import hashlib
import http.server
import shutil
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from muster.node.resources import depot
from muster.node.resources.depot import Archive

FILES = {"driver_1%3a2_all.deb": bytes(range(256)) * 9000, "tools_1_all.deb": b"tools"}
NO_PROXY = {"url": None, "direct": [], "ca": None}


@pytest.fixture
def source(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    asked, contents = Counter(), {f"/{number}": content for number, content in enumerate(FILES.values())}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked[self.path] += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(contents[self.path])))
            self.end_headers()
            self.wfile.write(contents[self.path])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        archives = [
            Archive(
                f"http://127.0.0.1:{server.server_port}/{n}",
                name,
                len(data),
                hashlib.sha256(data).hexdigest(),
            )
            for n, (name, data) in enumerate(FILES.items())
        ]
        yield SimpleNamespace(asked=asked, contents=contents, archives=archives)
        server.shutdown()


@pytest.fixture
def offered(tmp_path, monkeypatch):
    monkeypatch.setattr(depot, "_SPARE_BYTES", 0)
    with depot.offering("127.0.0.1", "the key", NO_PROXY, tmp_path) as offered:
        yield offered


def collected(offered, archives, cache):
    (cache / "partial").mkdir(parents=True, exist_ok=True)
    depot.collect(offered, archives, cache)
    return {str(path.relative_to(cache)): path.read_bytes() for path in cache.rglob("*") if path.is_file()}


def test_many_nodes_at_once_cost_one_download(source, offered, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        caches = list(pool.map(lambda n: collected(offered, source.archives, tmp_path / str(n)), range(8)))
    assert caches == [FILES] * 8
    assert source.asked == {"/0": 1, "/1": 1}


def test_nothing_is_downloaded_for_one_without_the_key(source, offered, tmp_path):
    assert collected(offered | {"key": "a guess"}, source.archives, tmp_path / "node") == {}
    assert not source.asked


def test_a_download_that_failed_is_left_to_the_nodes(source, offered, tmp_path):
    source.contents["/0"] = bytes(len(source.contents["/0"]))
    assert collected(offered, source.archives, tmp_path / "one") == {}
    tried = dict(source.asked)
    assert collected(offered, source.archives, tmp_path / "another") == {}
    assert source.asked == tried


def test_a_node_takes_nothing_that_the_depot_has_altered(source, offered, tmp_path):
    assert collected(offered, source.archives, tmp_path / "one") == FILES
    [kept] = tmp_path.glob(f"muster-*/{source.archives[1].sha256}")
    kept.write_bytes(b"trick")
    assert list(collected(offered, source.archives, tmp_path / "another")) == [source.archives[0].file]


def test_the_controllers_disk_is_not_filled(source, offered, tmp_path, monkeypatch):
    monkeypatch.setattr(depot, "_SPARE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    assert collected(offered, source.archives, tmp_path / "node") == {}
    assert not source.asked


def test_a_depot_that_has_ended_leaves_nothing_and_fails_no_node(source, tmp_path):
    (folder := tmp_path / "controller").mkdir()
    with depot.offering("127.0.0.1", "the key", NO_PROXY, folder) as offered:
        assert list(folder.iterdir())
    assert not list(folder.iterdir())
    assert collected(offered, source.archives, tmp_path / "node") == {}


def test_a_node_does_not_wait_for_ever_for_a_depot_that_says_nothing(source, tmp_path, monkeypatch):
    monkeypatch.setattr(depot, "_DOWNLOAD_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        offered = {"address": "127.0.0.1", "port": silent.getsockname()[1], "key": "the key"}
        assert collected(offered, source.archives, tmp_path / "node") == {}


def test_the_depot_sends_nothing_through_a_link(source, offered, tmp_path):
    collected(offered, source.archives, tmp_path / "one")
    [kept] = tmp_path.glob(f"muster-*/{source.archives[0].sha256}")
    kept.symlink_to(kept.rename(tmp_path / "elsewhere"))
    assert collected(offered, source.archives, tmp_path / "another") == {}


def test_a_link_in_apts_own_folder_is_not_written_through(source, offered, tmp_path):
    (victim := tmp_path / "victim").write_text("whole")
    (tmp_path / "node/partial").mkdir(parents=True)
    (tmp_path / f"node/partial/muster-{source.archives[0].sha256}").symlink_to(victim)
    assert collected(offered, source.archives, tmp_path / "node") == FILES
    assert victim.read_text() == "whole"


def test_only_what_the_controller_may_fetch_is_asked_for():
    digest = "ab" * 32
    listing = f"""\
Need to get 3 B of archives.
'https://a.example/pool/a_1%2b2_all.deb' a_1+2_all.deb 3 SHA256:{digest}
'mirror+file:/etc/apt/mirrors/debian.list/pool/b.deb' b_1_all.deb 4 SHA256:{digest}
'https://ada:secret@a.example/c.deb' c_1_all.deb 5 SHA256:{digest}
'file:/srv/d.deb' d_1_all.deb 6 SHA256:{digest}
'http://a.example/e.deb' e_1_all.deb 7 MD5Sum:{digest[:32]}
"""
    assert [archive[1:3] for archive in depot.listed(listing)] == [("a_1+2_all.deb", 3), ("b_1_all.deb", 4)]
