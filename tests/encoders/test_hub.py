"""The hub's own client against a loopback hub that misbehaves."""

import hashlib
import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import hf_hub_download

from histofuse.encoders import hub
from histofuse.errors import WeightsError

CONTENT = bytes(range(256)) * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers = next(self.server.faults, (200, {}))
        self.send_response(status)
        facts = {"ETag": hashlib.sha256(CONTENT).hexdigest(), "X-Repo-Commit": "0" * 40}
        for header in (facts | headers | {"Content-Length": len(CONTENT) * (status == 200)}).items():
            self.send_header(*header)
        self.end_headers()
        return status == 200

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(CONTENT[: self.server.drops_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.drops_at, server.waits = iter([]), None, []
        place = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        monkeypatch.setattr(hub, "hf_hub_download", partial(hf_hub_download, **place))
        monkeypatch.setattr("time.sleep", server.waits.append)
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def advice(name="model.safetensors"):
    with pytest.raises(WeightsError) as raised:
        hub.hub_file("lab/encoder", name)
    return str(raised.value)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_waited_for_as_long_as_it_asks(server, status):
    server.faults = iter([(status, {"Retry-After": "40"})] * 2)
    assert hub.hub_file("lab/encoder", "model.safetensors").read_bytes() == CONTENT
    assert max(server.waits) >= 40


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (403, "", "allow it to read gated repositories"),
        (403, "GatedRepo", "Ask for access"),
        (401, "RepoNotFound", "Check the name"),
        (404, "EntryNotFound", "save them as one model.safetensors"),
        (429, "", "answers 429.\nIt is busy"),
        (503, "", "answers 503.\nIt is busy"),
    ],
)
def test_an_answer_is_not_blamed_on_the_connection(server, status, code, words):
    server.faults = iter([(status, {"X-Error-Code": code})] * 20)
    said = advice()
    assert (words in said, "connection" in said) == (True, False), said


def test_a_missing_config_is_not_blamed_on_the_weights(server):
    server.faults = iter([(404, {"X-Error-Code": "EntryNotFound"})])
    assert "format of timm or transformers" in advice("config.json")


def test_a_dropped_transfer_says_to_run_again_and_leaves_no_half_file(server):
    server.drops_at = 0
    said = advice()
    assert ("transfer broke off" in said, "Run this again" in said) == (True, True), said
    server.drops_at = None
    assert hub.hub_file("lab/encoder", "model.safetensors").read_bytes() == CONTENT


def test_a_hub_that_hangs_up_is_a_matter_of_the_connection(server, monkeypatch):
    monkeypatch.setattr(Handler, "do_HEAD", lambda self: self.connection.shutdown(socket.SHUT_RDWR))
    assert "connection" in advice().splitlines()[-1]
