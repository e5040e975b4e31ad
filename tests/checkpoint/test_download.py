"""Downloads, from a server on 127.0.0.1."""

import hashlib
import json
import os
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from support import MARKERS, REFERENCE, run_process
from support.foreign import write_softmax

import polyseme
from polyseme import ModelError
from polyseme.checkpoint.catalogue import CATALOGUE, Entry, Mirror, SoftmaxMirror
from polyseme.embedder import ModelSpec, RuntimeOptions, load_saved, spec_to_store

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        body = self.server.files.get(path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return (body or b"")[: 1000 if path.startswith("/cut/") else None]

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tiny):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests = []
        server.weights = (tiny / "weights.hdf5").read_bytes()
        server.options = (tiny / "options.json").read_bytes()
        server.files = {
            "/good/weights.hdf5": server.weights,
            "/good/options.json": server.options,
            "/cut/weights.hdf5": server.weights,
            "/altered/weights.hdf5": server.weights[:-4] + b"\0\0\0\0",
            "/short/weights.hdf5": server.weights[:-4],
            "/page/weights.hdf5": b"<!DOCTYPE html><p>This domain is for sale",
            "/packed.zip": Path(shutil.make_archive("packed", "zip", tiny)).read_bytes(),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """Put a model called `demo` in the catalogue, with these mirrors."""

    def add(*paths):
        options = f"{server.url}/good/options.json"
        mirrors = [Mirror(server.url + path, None if ".zip" in path else options) for path in paths]
        checksum = f"sha256:{hashlib.sha256(server.weights).hexdigest()}"
        entry = Entry("demo", "none", tuple(mirrors), weights_checksum=checksum, tokenizer="chars")
        monkeypatch.setitem(CATALOGUE, "demo", entry)

    return add


@pytest.mark.parametrize("path", ["/good/weights.hdf5", "/good/weights.hdf5?raw=1", "/packed.zip"])
def test_a_url_is_fetched_once_with_progress(server, path):
    updates = []
    assert polyseme.load(server.url + path, progress=updates.append).dim == 32
    assert any(update.done == update.total > 100_000 for update in updates)
    server.requests.clear()
    assert polyseme.load(server.url + path).dim == 32
    assert server.requests == []


def test_options_are_found_by_their_published_name_or_given(server):
    server.files |= {"/a_weights.hdf5": server.weights, "/a_options.json": server.options}
    assert polyseme.load(f"{server.url}/a_weights.hdf5").dim == 32
    server.files |= {"/b.hdf5": server.weights}
    with pytest.raises(ModelError, match="`options`"):
        polyseme.load(f"{server.url}/b.hdf5")
    assert polyseme.load(f"{server.url}/b.hdf5", options=f"{server.url}/a_options.json").dim == 32
    assert server.requests.count("/b.hdf5") == 1


@pytest.mark.parametrize("good", ["/good/weights.hdf5", "/packed.zip"])
def test_mirrors_are_tried_in_turn(server, publish, good):
    paths = [f"/{fault}/weights.hdf5" for fault in ("gone", "cut", "short", "page", "altered")]
    publish(*paths, good, "/never/weights.hdf5")
    assert polyseme.load("Demo").spec.tokenizer == "chars"
    assert [path for path in server.requests if "options" not in path] == [*paths, good]


def test_a_failure_gives_each_reason_and_the_way_round_and_caches_nothing(publish, tmp_path):
    publish(*(f"/{fault}/weights.hdf5" for fault in ("gone", "cut", "short", "page", "altered")))
    reasons = "(?s)404.*connection broke.*truncated.*web page.*checksum.*To use a local copy"
    with pytest.raises(ModelError, match=reasons):
        polyseme.load("demo")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_softmax_is_fetched_only_under_its_own_name(server, publish, monkeypatch, tmp_path):
    publish("/good/weights.hdf5")
    write_softmax(tmp_path / "softmax.hdf5", n_words=4, dim=16)
    softmax = (tmp_path / "softmax.hdf5").read_bytes()
    server.files |= {"/softmax": softmax, "/short": softmax[:-4]}
    server.files |= {"/vocab": "\n".join([*MARKERS, "a"]).encode()}
    mirrors = [
        SoftmaxMirror(server.url + to, f"{server.url}/vocab") for to in ("/short", "/softmax")
    ]
    entry = replace(CATALOGUE["demo"], name="demo-softmax", softmax=mirrors, weights_of="demo")
    monkeypatch.setitem(CATALOGUE, entry.name, entry)

    with pytest.raises(ModelError, match="ends in -softmax"):
        polyseme.load("demo").score(["a"])
    assert "/softmax" not in server.requests
    assert polyseme.load("demo-softmax").suggest(["b"]) == [[["a"]]]
    assert server.requests.count("/good/weights.hdf5") == 1


def test_the_catalogue_has_the_published_softmax_files():
    stem = "2x4096_512_2048cnn_2xhighway"
    mirror = CATALOGUE["original-softmax"].softmax[0]
    assert mirror.url.endswith(f"/elmo/{stem}/elmo_{stem}_softmax_weights.hdf5")
    assert mirror.vocabulary_url.endswith("/elmo/vocab-2016-09-10.txt")
    assert not CATALOGUE["original"].softmax


def test_an_elmoformanylangs_zip_from_the_catalogue(server, monkeypatch):
    packed = shutil.make_archive("179", "zip", REFERENCE / "elmoformanylangs" / "word-char")
    server.files["/179.zip"] = Path(packed).read_bytes()
    entry = replace(CATALOGUE["nlpl-179"], mirrors=(Mirror(f"{server.url}/179.zip"),))
    monkeypatch.setitem(CATALOGUE, entry.name, entry)
    elmo = polyseme.load("nlpl-179")
    assert (elmo.dim, elmo.spec.tokenizer) == (32, "zh")


def test_a_server_that_is_down(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(ModelError, match=r"(?s)no connection.*local copy"):
        polyseme.load(f"{server.url}/good/weights.hdf5")


def test_an_address_that_is_mistyped():
    with pytest.raises(ModelError, match="not a valid address"):
        polyseme.load("http://[127.0.0.1/weights.hdf5")


def test_a_cache_that_cannot_be_written(server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ModelError, match="POLYSEME_CACHE"):
        polyseme.load(f"{server.url}/packed.zip")


@pytest.mark.parametrize(
    "kind", ["bilm-tf", "elmoformanylangs", pytest.param("archive", marks=pytest.mark.slow)]
)
def test_a_model_on_the_hub(server, tmp_path, kind):
    files = {"weights.hdf5": server.weights, "options.json": server.options, "big.bin.index": b"x"}
    if kind == "elmoformanylangs":
        folder = REFERENCE / kind / "word-char"
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}
    files["big.bin"] = files["run/training.safetensors"] = b"x"
    name = "hf:lab/elmo"
    if kind == "archive":
        files, name = {"v[1].zip": server.files["/packed.zip"]}, f"{name}/v[1].zip"
    about = {"id": "lab/elmo", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
    tree = [
        {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
        for name, body in files.items()
    ]
    server.files = {
        "/api/models/lab/elmo/revision/main": json.dumps(about).encode(),
        "/api/models/lab/elmo": json.dumps(about).encode(),
        f"/api/models/lab/elmo/tree/{COMMIT}": json.dumps(tree).encode(),
        **{f"/lab/elmo/resolve/{COMMIT}/{name}": body for name, body in files.items()},
    }
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1"}

    outcome = run_process("info", "--model", name, "--json", env=environment)
    assert outcome.status == 0, outcome.stderr
    assert json.loads(outcome.stdout)["dim"] == 32
    assert not any("big.bin" in path or "training" in path for path in server.requests)
    if kind == "archive":
        run_process("info", "--model", "hf:lab/elmo/gone", env=environment).assert_error("no model")
    elif kind == "bilm-tf":
        outcome = run_process("info", "--model", "hf:lab/other", env=environment)
        outcome.assert_error("Can't download hf:lab/other", "404", "local copy")


@pytest.mark.parametrize("reply", [b"", b'{"error": "slow down"}', b'{"lstm": {"dim'])
@pytest.mark.parametrize("way", ["catalogue", "beside", "named"])
def test_a_bad_reply_for_the_options_is_not_cached(server, publish, way, reply):
    publish("/good/weights.hdf5")
    model = "demo" if way == "catalogue" else f"{server.url}/good/weights.hdf5"
    options = f"{server.url}/good/options.json" if way == "named" else None
    server.files["/good/options.json"] = reply
    with pytest.raises(ModelError, match=r"127\.0\.0\.1.*should hold a model's options"):
        polyseme.load(model, options=options)
    server.files["/good/options.json"] = server.options
    assert polyseme.load(model, options=options).dim == 32


def test_a_truncated_model_in_our_format_is_not_cached(server, tmp_path):
    content = (REFERENCE / "bilm-v2.safetensors").read_bytes()
    server.files["/m.safetensors"] = content[:-10]
    with pytest.raises(ModelError, match="truncated"):
        polyseme.load(f"{server.url}/m.safetensors")
    assert list((tmp_path / "cache").iterdir()) == []


def test_an_empty_reply_that_the_first_release_cached_is_fetched_again(publish, tmp_path):
    publish("/good/weights.hdf5")
    polyseme.load("demo")
    (tmp_path / "cache/demo/options.json").write_bytes(b"")
    assert polyseme.load("demo").dim == 32


def test_a_saved_address_has_no_secrets_and_is_never_fetched(server, tmp_path, capfd):
    url = server.url.replace("//", "//name:secret@") + "/good/weights.hdf5?token=hidden"
    elmo, runtime = polyseme.load(url), RuntimeOptions()
    saved = spec_to_store(elmo.spec, runtime)
    assert saved.model == f"{server.url}/good/weights.hdf5"
    assert "secret" not in repr(saved) + capfd.readouterr().err
    server.requests.clear()
    assert load_saved(saved, ModelSpec(), runtime).spec.fingerprint == saved.fingerprint
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(ModelError, match="doesn't download from an address that a saved file"):
        load_saved(saved, ModelSpec(), runtime)
    assert server.requests == []
    assert load_saved(saved, ModelSpec(model=url), runtime).dim == 32


def test_a_saved_address_of_options_is_never_fetched(server, tiny, tmp_path):
    spec = ModelSpec(model=tiny, options=f"{server.url}/good/options.json").pinned()
    server.requests.clear()
    assert load_saved(spec, ModelSpec(), RuntimeOptions()).dim == 32
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(ModelError, match=r"options\.json with `options`"):
        load_saved(spec, ModelSpec(), RuntimeOptions())
    assert server.requests == []


def test_every_published_address_is_https():
    mirrors = [one for entry in CATALOGUE.values() for one in (*entry.mirrors, *entry.softmax)]
    urls = [url for mirror in mirrors for url in vars(mirror).values() if url]
    assert {urlsplit(url).scheme for url in urls} == {"https"}


def test_the_list_shows_checksums_and_lemmas(command):
    rows = {row["name"]: row for row in json.loads(command("models", "--json").stdout)}
    lemmas = {name for name, row in rows.items() if row["expects"] == "lemmas"}
    assert lemmas == {"nlpl-196", "nlpl-199", "nlpl-210", "nlpl-212"}
    assert [rows[name]["checksum"] for name in ("original", "small")] == [True, False]


def test_a_renamed_entry_is_explained_and_still_serves_saved_models(tiny, tmp_path, monkeypatch):
    unused = (Mirror("http://127.0.0.1:1/"),)
    monkeypatch.setitem(
        CATALOGUE, "wikipedia-de", replace(CATALOGUE["wikipedia-de"], mirrors=unused)
    )
    shutil.copytree(tiny, tmp_path / "cache/crosslingual-de")
    with pytest.raises(ModelError, match="now called wikipedia-de"):
        polyseme.load("crosslingual-de")
    saved = replace(ModelSpec(model=tiny).pinned(), model="crosslingual-de")
    assert load_saved(saved, ModelSpec(), RuntimeOptions()).dim == 32
