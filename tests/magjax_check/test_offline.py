import errno
import json
import os
import re
from pathlib import Path

import huggingface_hub
import pytest

from forensics_base.downloads import from_hub
from forensics_base.errors import UsageError
from forensics_core import backbones
from input_pipeline.faces import finder
from magjax_check.main import main
from tests.magjax.commands.test_detect import Page, save
from tests.support import photo, start


@pytest.fixture
def empty_cache(monkeypatch):
    """Returns what the hub serves, by repository. Any other name fails."""
    served, cached = {}, {}

    def download(repository, _, revision):
        if isinstance(found := served.get(repository, ConnectionError()), Exception):
            raise found
        return cached.setdefault(repository, os.fspath(found))

    monkeypatch.delenv(backbones.VARIABLE, raising=False)
    monkeypatch.delenv(finder.VARIABLE, raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda name, *_: cached.get(name))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return served


@pytest.fixture(scope="module")
def dinov2_file(dinov2):
    return backbones.read_weights("facebook/dinov2-small")[0]


def test_after_one_command_nothing_needs_the_network(dinov2_file, yunet, empty_cache, tmp_path, capsys):
    empty_cache |= {"facebook/dinov2-small": dinov2_file, "opencv/face_detection_yunet": yunet}
    assert main(["--download"]) == 0
    said = capsys.readouterr().out
    assert "offline: splice, clones, faces, provenance." in said
    assert str(Path(huggingface_hub.constants.HF_HUB_CACHE)) in said
    empty_cache.clear()
    save(tmp_path / "a.png")
    assert main([f"{tmp_path}/a.png", f"--out={tmp_path}/out"]) == 0


def test_each_failed_download_is_named_with_its_way_round(empty_cache, capsys):
    assert main(["--download", "--generated_model=some/model"]) == 1
    said = capsys.readouterr()
    assert "offline: clones, provenance.\nNot ready: splice, generated, faces." in said.out
    assert all(each in said.err for each in ("MAGJAX_BACKBONES=DIR", "some/model", "--face_model=FILE"))


@pytest.mark.parametrize(
    ("error", "offline", "remedy"),
    [
        (ConnectionError(), False, "HTTPS_PROXY"),
        (ConnectionError(), True, "Unset HF_HUB_OFFLINE"),
        (OSError(errno.ENOSPC, "No space"), False, "Make room in"),
        (PermissionError(), False, "set HF_HUB_CACHE"),
    ],
)
def test_the_advice_fits_the_cause(empty_cache, monkeypatch, error, offline, remedy):
    empty_cache["a/b"] = error
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
    with pytest.raises(UsageError, match=f"a/b could not be downloaded.*{remedy}.*Bring it"):
        from_hub("a/b", "file", "Bring it.")


def test_with_no_face_finder_to_be_had_the_cascade_is_used_and_named(dinov2_file, empty_cache, tmp_path):
    empty_cache["facebook/dinov2-small"] = dinov2_file
    file, out = save(tmp_path / "a.png", photo()[:256, 96:352]), tmp_path / "out"
    assert main([str(file), f"--out={out}", "--checks=faces"]) == 0
    finding = json.loads((out / "results.json").read_text())["results"][0]["findings"]["faces"]
    assert finding["flagged"] is False and finding["note"].startswith("No face looks swapped.")
    assert re.search(r"with the cascade.* \d+ of \d+ honest photos were flagged", finding["note"])
    assert "found by cascade" in Page(out).text


def test_it_takes_no_files(refused):
    assert "checks no files" in refused("--download", "photo.jpg", main=main)


def test_checks_that_need_no_model_download_nothing():
    process = start("-m", "magjax_check.main", "--download", "--checks=provenance")
    assert process.communicate()[1] == "" and process.returncode == 0


def test_a_small_photos_headline_doubts_its_findings_once(tmp_path):
    file, out = save(tmp_path / "a.png", photo()[:64, :64]), tmp_path / "out"
    assert main([str(file), f"--out={out}", "--checks=clones,noi"]) == 0
    headlines = re.findall("<summary.*?</summary>", (out / "report.html").read_text(), re.S)
    assert "".join(headlines).count("so small") == 1
