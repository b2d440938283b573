"""`hf://` and `--push`, against a stand-in on 127.0.0.1. Nothing here reaches the real hub."""

import json
import shutil
import socket
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import constants

import magjax
from forensics_base.downloads import REVISIONS, from_hub
from forensics_core import trained_on
from forensics_core.backbones import dinov2, inception, vgg16
from forensics_core.exchange.hub import _download
from magjax.main import main
from tests.exchange.stand_in import TOKEN, Hub, Repository
from tests.support import ROOT, logged


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    def only_the_stand_in(host, *rest, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return resolve(host, *rest, **options)

    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings = {
            "ENDPOINT": server.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "downloads"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        _download.cache_clear()
        yield server
        server.shutdown()


@pytest.fixture
def run(tmp_path, monkeypatch, published):
    """A workdir whose config is full of its maker's paths and name."""
    monkeypatch.setenv("LOGNAME", "Marguerite")
    run = shutil.copytree(ROOT / "tests/promises/release_2/workdir", tmp_path / "run")
    stored = json.loads((run / "config.json").read_text())
    stored["config"]["data"] |= {
        "images": "/home/marguerite/cases/forged",
        "masks": "C:\\Users\\Marguerite\\masks|<b>",
        "authentic": "/home/marguerite",
        "sources": [f"real:{tmp_path}/marguerites_photos"],
    }
    stored["config"]["annotator"]["table"] = "/home/marguerite/a plug-in/table.npz"
    (run / "config.json").write_text(json.dumps(stored))
    return run


@pytest.mark.parametrize("format", ["safetensors", "onnx"])
def test_a_push_is_private_anonymous_and_loads_again(hub, run, tmp_path, format):
    Path("model").mkdir()
    Path("model/.env").write_text("secret")
    assert main(["export", f"--model={run}", "--out=model", f"--format={format}", "--push=lab/splices"]) == 0
    (repository,) = hub.repositories.values()
    weights = "model.onnx" if format == "onnx" else "weights.safetensors"
    assert repository.private and set(repository.files) == {
        "README.md",
        "model.json",
        "trained_on.json",
        weights,
    }
    for content in repository.files.values():
        for private in "marguerite", "/home", "Users\\", "cases", "plug-in", str(tmp_path), str(ROOT):
            assert private.lower().encode() not in content.lower()
    card = repository.files["README.md"].decode()
    figure = f"| `validation_ap` | `{logged(run)[-1]['validation_ap']:.4g}` |"
    for line in (
        "| `images` | `forged` |",
        r"`masks\|<b>`",
        "| `optimiser.learning_rate` | `0.0002` |",
        figure,
    ):
        assert line in card
    here, there = (magjax.load_model(model)("photo.png") for model in ("model", "hf://lab/splices"))
    np.testing.assert_array_equal(here.map, there.map)
    assert trained_on.trained_on("hf://lab/splices") == trained_on.trained_on("model")


def test_a_public_repository_is_written_to_only_on_request(hub, run, refused, monkeypatch):
    call = ["export", f"--model={run}", "--out=model", "--push=hf://lab/open"]
    assert main([*call, "--public"]) == 0 and not hub.repositories["lab/open"].private
    assert "exists and is public" in refused(*call)
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "is saved, but" in (line := refused(*call, "--public")) and "hf auth login" in line
    assert len(hub.repositories["lab/open"].commits) == 1


def test_revisions_and_working_offline(hub, published, refused, monkeypatch):
    for shift in 0, 2:
        magjax.export(published(calibration={"shift": shift}), "model", push="lab/net")
    first, _ = hub.repositories["lab/net"].commits
    old, new = (
        magjax.detect("photo.png", "out", f"hf://lab/net{at}")[0]["score"] for at in (f"@{first}", "")
    )
    assert np.log(old / (1 - old)) - np.log(new / (1 - new)) == pytest.approx(2, abs=0.01)

    call = "detect", "photo.png", "--out=out"
    assert "has no revision v2" in refused(*call, "--model=hf://lab/net@v2")
    assert "There is no model hf://lab/other" in refused(*call, "--model=hf://lab/other")
    assert "OWNER/NAME[@REVISION]" in refused(*call, "--model=hf://net")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    _download.cache_clear()
    assert magjax.detect("photo.png", "out", "hf://lab/net")[0]["score"] == new
    assert "HF_HUB_OFFLINE" in refused(*call, "--model=hf://lab/other")


def test_a_network_with_its_weights_apart_travels_without_its_notes(hub, published):
    model = onnx.load(path := f"{published()}/net.onnx")
    model.graph.node[0].doc_string = 'File "/home/marguerite/net.py", line 3'
    model.graph.node[1].metadata_props.add(key="stack_trace", value="/home/marguerite/net.py")
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    magjax.export("localiser", "model", push="lab/net")
    assert not any(b"marguerite" in content for content in hub.repositories["lab/net"].files.values())
    here, there = (magjax.load_model(model)("photo.png") for model in ("localiser", "hf://lab/net"))
    assert here.score == there.score


def test_a_model_from_the_hub_never_causes_an_import(hub, run, refused, monkeypatch, tmp_path):
    magjax.export(run, "model", push="lab/splices")
    repository, code = hub.repositories["lab/splices"], b"open('imported', 'w')"
    description = json.loads(repository.files["model.json"])
    description["config"]["annotator"]["kind"] = "their_code"
    repository.commit({"model.json": json.dumps(description).encode(), "their_code.py": code})
    Path("their_code.py").write_bytes(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert "no annotator 'their_code'" in refused(
        "detect", "photo.png", "--out=out", "--model=hf://lab/splices"
    )
    assert not Path("imported").exists()
    assert hub.asked_for == {"model.json", "weights.safetensors", "trained_on.json"}


def test_a_repository_that_is_no_export_is_named(hub, published, refused):
    hub.repositories["lab/net"] = repository = Repository(private=False)
    call = "detect", "photo.png", "--out=out", "--model=hf://lab/net"
    repository.commit({"pytorch_model.bin": b""})
    assert "has no model.json" in refused(*call)
    repository.commit({"model.json": Path(published(file="../net.onnx"), "model.json").read_bytes()})
    assert "outside its folder" in refused(*call)


def test_every_download_is_pinned(hub):
    others = (
        "opencv/face_detection_yunet",
        "OwensLab/commfor-model-384",
        "timm/resnet18.a1_in1k",
        "timm/resnet50.a1_in1k",
    )
    for name in *others, dinov2.REPOSITORY, inception.REPOSITORY, vgg16.REPOSITORY:
        hub.repositories[name] = Repository(False, {REVISIONS[name]: {"file": b"pinned"}})
        hub.repositories[name].commit({"file": b"newer"})
        assert Path(from_hub(name, "file", "")).read_bytes() == b"pinned"
