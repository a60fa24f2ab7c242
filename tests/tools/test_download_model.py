"""tools/download_model/, against a stand-in for the Hub on loopback."""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tools.project import ROOT

MODEL = "some/model"
COMMIT = "0123456789" * 4
WEIGHTS = "model.safetensors"
SMALL_FILES = {"config.json", "generation_config.json", "tokenizer.json"}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.send_error(502)

    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        hub.authorization = self.headers["Authorization"]
        repository, _, rest = self.path.partition("/resolve/")
        name = rest.partition("/")[2]
        if hub.fault == "silent":
            hub.closing.wait()
        elif not repository.endswith(f"/{MODEL}"):
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif name not in hub.files:
            hub_headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
            self.answer(404, {} if hub.fault == "bare 404" else hub_headers)
        else:
            self.serve(name, hub.files[name])

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, headers):
        self.send_response(status)
        for key, value in ({"Content-Length": 0} | headers).items():
            self.send_header(key, value)
        self.end_headers()

    def serve(self, name, body):
        etag = hashlib.sha256(name.encode() + body).hexdigest()
        self.answer(200, {"X-Repo-Commit": COMMIT, "ETag": etag, "Content-Length": len(body)})
        if self.command == "HEAD":
            return
        fault = self.server.fault if name == WEIGHTS else None
        piece = 32 * 1024
        with contextlib.suppress(ConnectionError):
            for start in range(0, len(body), piece):
                self.wfile.write(body[start : start + piece])
                if fault:
                    self.server.closing.wait({"stall": None, "slow": 0.25}.get(fault, 0))


@pytest.fixture
def hub():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.requests, server.fault, server.closing = [], None, threading.Event()
    server.files = dict.fromkeys(SMALL_FILES, b"{}") | {
        "config.json": b'{"model_type": "gpt2"}',
        WEIGHTS: bytes(640 * 1024),
        "pytorch_model.bin": b"unwanted",
        "onnx/model.safetensors": b"unwanted",
    }
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def download(hub, tmp_path):
    def run(*flags, **settings):
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "HOME": str(tmp_path),
            "HF_HOME": str(tmp_path / "hf home"),
            "HF_ENDPOINT": hub.url,
        }
        return subprocess.run(
            [sys.executable, "-m", "tools.download_model", *(flags or ("--model", MODEL))],
            cwd=tmp_path,
            env=environment | settings,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


@pytest.fixture
def snapshot(tmp_path):
    return tmp_path / "hf home/hub/models--some--model/snapshots" / COMMIT


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def assert_refused(result, status, *words):
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    for word in words:
        assert word in result.stderr


@pytest.mark.parametrize("fault", [None, "bare 404"])
def test_only_what_is_needed_is_fetched_and_only_once(hub, download, snapshot, fault):
    hub.fault = fault
    first = download(f"--model={MODEL}", HF_TOKEN="hf_test")
    assert (first.returncode, first.stdout) == (0, "")
    assert names(snapshot) == SMALL_FILES | {WEIGHTS}
    assert (snapshot / WEIGHTS).read_bytes() == hub.files[WEIGHTS]
    assert hub.authorization == "Bearer hf_test"

    hub.requests.clear()
    second = download("--print-folder", "--model", MODEL)
    assert (second.stdout, second.stderr, hub.requests) == (f"{snapshot}\n", "", [])


def test_each_command_adds_what_it_needs(download, snapshot):
    download("--model", MODEL, "--dry-run")
    assert names(snapshot) == {"config.json"}
    download("--model", MODEL, "--save-tokens", "ids.npy", "--steps=0")
    assert names(snapshot) == SMALL_FILES
    download("--model", MODEL, "--save-tokens", "ids.npy", "--steps", "1")
    assert names(snapshot) == SMALL_FILES | {WEIGHTS}


def test_another_architecture_costs_only_its_config(hub, download, snapshot):
    hub.files["config.json"] = b'{"model_type": "llama"}'
    assert download().returncode == 0
    assert names(snapshot) == {"config.json"}


def test_a_missing_shard_is_named_and_later_fetched(hub, download, snapshot):
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": f"onnx/{WEIGHTS}"}}
    del hub.files[WEIGHTS]
    hub.files |= {f"{WEIGHTS}.index.json": json.dumps(index).encode(), "1.safetensors": b"1"}
    assert_refused(download(), 2, "2.safetensors")
    hub.files["2.safetensors"] = b"2"
    assert download().returncode == 0
    assert names(snapshot) - SMALL_FILES == {
        f"{WEIGHTS}.index.json",
        "1.safetensors",
        "2.safetensors",
    }


@pytest.mark.parametrize("flags", [["--model", MODEL, "--help"], ["--model", "."], ["--model"]])
def test_help_and_folders_make_no_connection(hub, download, flags):
    result = download(*flags)
    assert (result.returncode, result.stderr, hub.requests) == (0, "", [])


def test_a_mistyped_folder_exits_2_without_a_connection(hub, download):
    assert_refused(download("--model", "./my/modle"), 2, "./my/modle", "no such folder")
    assert hub.requests == []


def test_an_unknown_id_exits_2(download):
    assert_refused(download("--model", "some/modle"), 2, "some/modle", "spelling", "HF_TOKEN")


@pytest.mark.parametrize(
    ("name", "advice"), [(WEIGHTS, "save_pretrained"), ("config.json", "LoRA")]
)
def test_a_model_that_lacks_a_file_exits_2(hub, download, name, advice):
    del hub.files[name]
    assert_refused(download(), 2, f"no {name}", advice)


def test_offline_makes_no_connection(hub, download):
    assert_refused(download(HF_HUB_OFFLINE="1"), 2, "HF_HUB_OFFLINE")
    assert hub.requests == []


@pytest.mark.parametrize("fault", ["silent", "stall"])
def test_a_stall_ends_with_advice_whatever_the_time_outs(hub, download, snapshot, tmp_path, fault):
    hub.fault = fault
    result = download(
        HEADROOM_STALL_SECONDS="2", HF_HUB_ETAG_TIMEOUT="9999", HF_HUB_DOWNLOAD_TIMEOUT="9999"
    )
    assert_refused(result, 1, "nothing has arrived", "HF_ENDPOINT", "--model DIR")
    assert list(tmp_path.rglob("*.incomplete")) == []
    hub.fault = None
    assert download().returncode == 0
    assert (snapshot / WEIGHTS).read_bytes() == hub.files[WEIGHTS]


def test_a_slow_line_is_no_stall(hub, download):
    hub.fault = "slow"  # The weights take five seconds.
    assert download(HEADROOM_STALL_SECONDS="3").returncode == 0


def test_a_cache_that_cannot_be_written_is_named(download, tmp_path):
    (tmp_path / "hf home").write_text("a file, not a folder")
    assert_refused(download(), 1, "hf home", "HF_HOME")


def test_an_http_proxy_is_used(hub, download):
    result = download(HF_ENDPOINT="https://127.0.0.1:9", HTTPS_PROXY=hub.url)
    assert_refused(result, 1, "HF_ENDPOINT")
    assert hub.requests[0] == "127.0.0.1:9"


def test_a_socks_proxy_is_used(hub, download):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"socks5://127.0.0.1:{proxy.getsockname()[1]}"
        assert_refused(download(ALL_PROXY=address, HEADROOM_STALL_SECONDS="2"), 1, "HF_ENDPOINT")
        proxy.settimeout(1)
        with proxy.accept()[0] as connection:
            assert connection.recv(1) == b"\x05"  # The version byte of SOCKS 5.
    assert hub.requests == []
