import gzip
import hashlib
import io
import json
import random
import shutil
import tarfile
import threading
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from histofuse.downloads import download
from histofuse.downloads.download import download_dataset
from histofuse.downloads.public_sets import PUBLIC_SETS, PublicSet
from histofuse.downloads.transfer import Remote
from histofuse.errors import DownloadError, OptionError, OutputError

CONTENT = random.Random(0).randbytes(50_000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        if server.refusals:
            status, wait = server.refusals.pop()
            self.send_response(status)
            if wait:
                self.send_header("Retry-After", wait)
            self.end_headers()
            return
        body = server.files.get(self.path[1:])
        start *= server.honours_ranges
        if body is None or start >= len(body):
            self.send_error(404 if body is None else 416)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : server.fails_at][: server.bytes_each_time])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server, and a registry that holds only what it offers."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.starts, server.honours_ranges = {}, [], True
    server.fails_at = server.bytes_each_time = None
    server.refusals, server.waits = [], []
    monkeypatch.setattr(time, "sleep", server.waits.append)
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "PUBLIC_SETS", {})
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def offer(server, name, body, summed=True):
    server.files[name] = body
    facts = (len(body), f"sha256:{hashlib.sha256(body).hexdigest()}") if summed else ()
    download.PUBLIC_SETS["set"] = PublicSet("Set", "CC0", (Remote(f"{server.url}/{name}", *facts),), 100_000)


def tar(name="top/a.png", content=CONTENT, kind=tarfile.REGTYPE):
    member, buffer = tarfile.TarInfo(name), io.BytesIO()
    member.size, member.type, member.linkname = len(content), kind, "elsewhere"
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(name="top/a.png"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, CONTENT)
    return buffer.getvalue()


def flipped(body):
    return body[:9000] + bytes([body[9000] ^ 1]) + body[9001:]


def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("name", "pack"), [("set.tar.gz", tar), ("set.zip", zipped)])
def test_an_archive_is_fetched_once_and_unpacked(server, tmp_path, name, pack):
    offer(server, name, pack())
    assert download_dataset("set", tmp_path) == download_dataset("set", tmp_path) == tmp_path / "set"
    assert (tmp_path / "set/top/a.png").read_bytes() == CONTENT
    assert (server.starts, list(tmp_path.iterdir())) == ([0], [tmp_path / "set"])


@pytest.mark.parametrize("summed", [True, False])
def test_dropped_connections_are_taken_up_again(server, tmp_path, summed):
    offer(server, "set.zip", zipped(), summed)
    server.bytes_each_time = 10_000
    assert (download_dataset("set", tmp_path) / "top/a.png").read_bytes() == CONTENT
    assert server.starts == list(range(0, 50_001, 10_000))
    assert server.waits == []


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("as_date", [False, True])
def test_a_busy_server_is_waited_for_as_long_as_it_asks(server, tmp_path, status, as_date):
    offer(server, "set.zip", zipped())
    server.refusals = [(status, formatdate(time.time() + 600, usegmt=True) if as_date else "600")] * 2
    assert (download_dataset("set", tmp_path) / "top/a.png").read_bytes() == CONTENT
    assert server.waits == pytest.approx([600, 600], abs=60)


@pytest.mark.parametrize(
    ("wait", "waits", "words"),
    [(None, [2, 4, 8, 16], "Wait a while"), ("soon", [2, 4, 8, 16], "Wait a while"), ("7200", [], "Wait 120 minutes")],
)
def test_a_server_that_stays_busy_is_given_up(server, tmp_path, wait, waits, words):
    offer(server, "set.zip", zipped())
    server.refusals = [(503, wait)] * 20
    with pytest.raises(DownloadError, match=f"answers 503.*{words}"):
        download_dataset("set", tmp_path)
    assert server.waits == waits


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_second_run_resumes(server, tmp_path, honours_ranges):
    offer(server, "set.zip", zipped())
    server.fails_at, server.honours_ranges = 20_000, honours_ranges
    with pytest.raises(DownloadError, match=r"closed early.*resume"):
        download_dataset("set", tmp_path)
    assert not (tmp_path / "set").exists()
    server.fails_at, server.starts = None, []
    assert (download_dataset("set", tmp_path) / "top/a.png").read_bytes() == CONTENT
    assert server.starts == [20_000]


@pytest.mark.parametrize(("name", "pack"), [("set.tar.gz", tar), ("set.zip", zipped)])
@pytest.mark.parametrize(("summed", "cause"), [(True, "checksum"), (False, "cannot be unpacked")])
def test_a_damaged_file_is_deleted_and_fetched_afresh(server, tmp_path, name, pack, summed, cause):
    offer(server, name, body := pack(), summed)
    server.files[name] = flipped(body)
    with pytest.raises(DownloadError, match=cause):
        download_dataset("set", tmp_path)
    assert files_in(tmp_path) == []
    server.files[name] = body
    assert (download_dataset("set", tmp_path) / "top/a.png").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "pack", "cause"),
    [
        ("set.tar.gz", lambda _: tar("../../a.png"), "outside its folder"),
        ("set.tar.gz", lambda folder: tar(f"{folder}/a.png"), "outside its folder"),
        ("set.zip", lambda _: zipped("..\\..\\a.png"), "outside its folder"),
        ("set.tar.gz", lambda _: tar(content=b"", kind=tarfile.SYMTYPE), "is a link"),
        ("set.h5.gz", lambda _: gzip.compress(bytes(5_000_000)), "far more than this data set"),
    ],
)
def test_an_unsafe_archive_writes_nothing(server, tmp_path, name, pack, cause):
    offer(server, name, pack(tmp_path))
    with pytest.raises(DownloadError, match=cause):
        download_dataset("set", tmp_path / "out")
    assert files_in(tmp_path) == []


def test_pcam_takes_its_sums_from_the_record(server, tmp_path):
    names = [remote.name for remote in PUBLIC_SETS["pcam"].files]
    server.files = {name: gzip.compress(name.encode()) if name.endswith(".gz") else b"wsi" for name in names}
    entries = [
        {"key": name, "size": len(body), "checksum": f"md5:{hashlib.md5(body).hexdigest()}"}
        for name, body in server.files.items()
    ]
    files = tuple(Remote(f"{server.url}/{name}") for name in names)
    download.PUBLIC_SETS["pcam"] = replace(
        PUBLIC_SETS["pcam"], files=files, record=f"{server.url}/record", unpacked_bytes=10**5
    )
    wrong = {**entries[-1], "checksum": entries[0]["checksum"]}
    for listed, cause in (
        (entries[1:], "does not give a size"),
        ([*entries[:-1], wrong], "published size and checksum"),
    ):
        server.files["record"] = json.dumps({"files": listed}).encode()
        with pytest.raises(DownloadError, match=cause):
            download_dataset("pcam", tmp_path)
    server.files["record"], server.starts = json.dumps({"files": entries}).encode(), []
    server.refusals = [(429, "30")]
    folder = download_dataset("pcam", tmp_path)
    assert sorted(path.name for path in folder.glob("camelyon*")) == sorted(name.removesuffix(".gz") for name in names)
    assert (server.waits, len(server.starts)) == ([30], 3)  # the record twice, and the one file that had failed


def test_refusals_come_before_any_connection(server, tmp_path, monkeypatch):
    offer(server, "set.zip", zipped())
    with pytest.raises(OptionError, match="Did you mean 'set'"):
        download_dataset("sett", tmp_path)
    (tmp_path / "set/mine").mkdir(parents=True)
    with pytest.raises(OutputError, match="not a finished download"):
        download_dataset("set", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=120_000))
    with pytest.raises(DownloadError, match="Free some space"):
        download_dataset("set", tmp_path / "small")
    assert server.starts == []


def test_a_file_that_has_moved_is_reported(server, tmp_path):
    offer(server, "set.zip", zipped())
    server.files.clear()
    with pytest.raises(DownloadError, match="answers 404"):
        download_dataset("set", tmp_path)
