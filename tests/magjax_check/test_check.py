import functools
import hashlib
import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from scipy.special import logit

import forensics_core.command
import magjax
import magjax_check
import qnetjax
import qnetjax.main
from forensics_base.errors import UsageError
from input_pipeline.media.video import Frames
from magjax.detectors import SHIPPED_MODELS
from magjax.overlays import overlay
from magjax_check import checks, generated
from magjax_check.main import main
from tests.forensics_core.networks.record_references import random_vit, wide_photo
from tests.forensics_core.test_runner import contents, raising, stopping, written
from tests.magjax.commands.test_detect import PIXELS, Page, save
from tests.magjax_check.conftest import Redness
from tests.magjax_check.signing import Signer
from tests.qnetjax.video.scenes import GREEN, RED, film, scene
from tests.support import ROOT, huge_png, start

pytestmark = pytest.mark.usefixtures("red_faces")
REFERENCE = np.load(ROOT / "tests/forensics_core/networks/generated_reference.npz")


@pytest.fixture(autouse=True)
def tiny_splice_model(monkeypatch):
    monkeypatch.setitem(SHIPPED_MODELS, "shipped", ROOT / "tests/promises/release_1/exports/MAG")


@pytest.mark.parametrize(("flags", "on_cpu"), [([], True), (["--thorough"], True), ([], False)])
def test_thorough_and_an_accelerator_take_the_larger_face_model(flags, on_cpu, inbox, tmp_path, monkeypatch):
    def model_of(saved):
        sizes.append(saved.config["encoder"]["dinov2_size"])
        return Redness(saved)

    sizes = []
    monkeypatch.setattr("qnetjax.checks.video_model_of", model_of)
    monkeypatch.setattr("forensics_core.models.on_cpu", lambda: on_cpu)
    photo = inbox / "<u>a.png"
    assert main([str(photo), f"--out={tmp_path / 'out'}", "--checks=faces", *flags]) == 0
    qnetjax.detect(photo, tmp_path / "detected", cropped=True)
    default = "small" if on_cpu else "base"
    assert sizes == ["base" if flags else default, default]


@pytest.mark.parametrize(("flags", "on_cpu"), [([], True), (["--thorough"], True), ([], False)])
def test_thorough_and_an_accelerator_take_the_larger_model(flags, on_cpu, inbox, tmp_path, monkeypatch):
    larger = shutil.copytree(SHIPPED_MODELS["shipped"], tmp_path / "larger")
    described = json.loads((larger / "model.json").read_text())
    (larger / "model.json").write_text(json.dumps(described | {"calibration": {"score": [0, 2]}}))
    monkeypatch.setitem(SHIPPED_MODELS, "shipped_base", larger)
    monkeypatch.setattr("forensics_core.models.on_cpu", lambda: on_cpu)
    photo = inbox / "<u>a.png"
    assert main([str(photo), f"--out={tmp_path / 'out'}", "--checks=splice", *flags]) == 0
    written = json.loads((tmp_path / "out/results.json").read_text())
    is_larger = bool(flags) or not on_cpu
    assert written["model"] == ("shipped_base" if is_larger else "shipped")
    assert (written["results"][0]["findings"]["splice"]["score"] == 0.8808) == is_larger  # the sigmoid of 2
    for score in magjax.load_model()(photo).score, magjax.detect(photo, tmp_path / "detected")[0]["score"]:
        assert (round(score, 4) == 0.8808) != on_cpu


@pytest.fixture
def inbox(tmp_path):
    save(tmp_path / "in/<u>a.png", scene((10, 20, 100, GREEN)))
    film(tmp_path / "in/b.mp4", [scene((10, 20, 100, RED))] * 15)
    return tmp_path / "in"


def test_a_mixed_folder_is_decoded_once_and_scored_as_by_the_detect_commands(
    inbox, tmp_path, monkeypatch, capsys
):
    (inbox / "empty.mkv").touch()
    (inbox / "huge.png").write_bytes(huge_png())
    (inbox / "notes.txt").write_text("from a reader")
    out, decoded = tmp_path / "out", []
    with monkeypatch.context() as patch:
        for owner, name in (forensics_core.command, "read_photo"), (Frames, "_video"):
            real = getattr(owner, name)
            patch.setattr(owner, name, lambda *given, f=real: decoded.append(f) or f(*given))
        assert main([str(inbox), f"--out={out}"]) == 1
    assert [each.__name__ for each in decoded] == [
        "read_photo",
        "_video",
        "read_photo",
    ]  # the last is refused
    assert " of 2 flagged" in capsys.readouterr().out
    still, clip, empty, huge = results = written(out)["results"]
    for result in results:
        assert set(result) == {"path", "error", "note", "sha256", "findings"}
        assert result["sha256"] == hashlib.sha256(Path(result["path"]).read_bytes()).hexdigest()
    assert {name: set(each) - {"flagged", "score", "note"} for name, each in still["findings"].items()} == {
        "splice": {"map"},
        "clones": {"map"},
        "generated": set(),
        "faces": set(),
        "provenance": {"credentials", "trusted", "says_generated", "chain_broken"},
    }
    assert still["findings"]["generated"] == {
        "flagged": None,
        "score": None,
        "note": "The pixels were not checked for being AI-generated.",
    }
    assert list(clip["findings"]) == ["faces", "provenance"] and clip["findings"]["faces"]["flagged"]
    assert "from 0:00.0 to 0:01.4" in clip["findings"]["faces"]["note"]
    assert "empty" in empty["error"] and "150 million" in huge["error"] and not huge["findings"]
    assert set(contents(out)) == {
        "report.html",
        "results.json",
        *(f"maps/<u>a.png.{n}.png" for n in ("splice", "clones")),
    }
    page, measured = Page(out), json.loads((ROOT / "magjax/shipped/measured.json").read_text())
    assert "u" not in page.tags and "notes.txt" in page.text and still["sha256"] in page.text
    assert f"{measured['found']:.0%} of {measured['spliced']}" in page.text
    assert f"web it did worse: {measured['web']['found']:.0%} of {measured['web']['spliced']}" in page.text

    (alone,) = magjax.detect(still["path"], tmp_path / "alone")
    assert alone["score"] == still["findings"]["splice"]["score"]
    assert (tmp_path / "alone" / alone["map"]).read_bytes() == (
        out / still["findings"]["splice"]["map"]
    ).read_bytes()
    faces = qnetjax.detect([still["path"], clip["path"]], tmp_path / "alone")
    assert [each["score"] for each in faces] == [each["findings"]["faces"]["score"] for each in (still, clip)]


def test_a_check_that_cannot_run_is_named_the_others_go_on_and_resume_makes_up_for_it(
    inbox, tmp_path, monkeypatch, capsys
):
    call = [str(inbox), "--checks=noi,faces,provenance"]
    with monkeypatch.context() as patch:
        patch.setattr("qnetjax.checks.read_model", lambda _: raising(UsageError("There is no network."))())
        patch.setattr("magjax.checks.overlay", stopping(overlay, 1, raising(KeyError("x"))))
        assert main([*call, f"--out={tmp_path}/out"]) == 1
    assert capsys.readouterr().err.count("There is no network") == 1
    still, clip = (result["findings"] for result in written(tmp_path / "out")["results"])
    assert "KeyError" in still["noi"]["note"] and "no network" in clip["faces"]["note"]
    assert (still["noi"]["flagged"], clip["faces"]["flagged"], clip["provenance"]["credentials"]) == (
        None,
        None,
        "none",
    )
    assert "“Face swapped?” was not checked." in Page(tmp_path / "out").text
    assert main([*call, f"--out={tmp_path}/out", "--resume"]) == 0 == main([*call, f"--out={tmp_path}/whole"])
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.usefixtures("registries")
def test_a_plug_ins_method_is_a_check(inbox, tmp_path):
    (tmp_path / "own_check.py").write_text(
        "import magjax\nmagjax.register_method('green')(lambda pixels: pixels[..., 1] / 255)"
    )
    assert (
        main([str(inbox), f"--out={tmp_path}/out", "--checks=green", f"--plugin={tmp_path}/own_check.py"])
        == 0
    )
    still, clip = (result["findings"] for result in written(tmp_path / "out")["results"])
    assert still["green"]["score"] == round(230 / 255, 4) and clip == {}


def test_wrong_calls(inbox, tmp_path, refused):
    refused, call = functools.partial(refused, main=main), (inbox, "--out", tmp_path / "out")
    assert "no check 'splices'" in refused(*call, "--checks=splices")
    assert "no PEM file" in refused(*call, "--trust", inbox / "b.mp4")
    assert "no face model" in refused(*call, "--face_model=none.onnx")
    assert "is no folder with" in refused(*call, "--generated_model", inbox)
    assert "leaves out" in refused(*call, "--generated_model=a/b", "--checks=faces")
    assert "PATH and --out" in refused(inbox) and "leave out PATH" in refused(*call, "--serve")
    assert not (tmp_path / "out").exists()
    call += "--checks=provenance", "--resume", "--trust", tmp_path / "list.pem"
    call[-1].write_bytes(Signer().authority)
    assert main(list(map(str, call))) == 0
    call[-1].write_bytes(Signer().authority)
    assert "cannot be resumed" in refused(*call)


def test_each_detect_names_the_command_for_the_others_files(inbox, tmp_path, capsys):
    (result,) = magjax.detect(inbox / "b.mp4", tmp_path / "out", "noi")
    assert "`qnetjax detect`" in result["error"] and "magjax-check" in result["error"]
    assert qnetjax.main.main(["detect", str(inbox), f"--out={tmp_path}/out"]) == 0
    assert "magjax detect" in capsys.readouterr().out and "magjax detect finds" in Page(tmp_path / "out").text


@pytest.mark.parametrize("names", ["faces,provenance", None])
def test_a_report_on_a_video_names_no_command_that_would_add_nothing(inbox, tmp_path, names):
    magjax_check.check(inbox / "b.mp4", tmp_path / "all", checks=names)
    qnetjax.detect(inbox / "b.mp4", tmp_path / "faces")
    for out in tmp_path / "all", tmp_path / "faces":
        assert not re.search("magjax-check|magjax detect|not asked for", Page(out).text)
    magjax_check.check(inbox / "b.mp4", tmp_path / "one", checks="provenance")
    assert "“Face swapped?” was not asked for" in Page(tmp_path / "one").text


def test_resume_notices_credentials_that_were_put_beside_a_picture(tmp_path):
    call = functools.partial(
        magjax_check.check, save(tmp_path / "x.png"), tmp_path / "out", checks="provenance", resume=True
    )
    assert call()[0]["findings"]["provenance"]["credentials"] == "none"
    (tmp_path / "x.c2pa").write_bytes(b"damaged")
    assert call()[0]["findings"]["provenance"]["credentials"] == "invalid"


@pytest.mark.parametrize("side", [224, 384])
def test_community_forensics_equals_timm_and_torchvision(side, tmp_path):
    safetensors.numpy.save_file(
        random_vit(json.loads(str(REFERENCE[f"shapes{side}"]))), tmp_path / generated.FILE
    )
    difference = generated.preprocess(wide_photo(), side)[::13, ::13].astype(int) - REFERENCE[f"crop{side}"]
    assert np.abs(difference).max() <= 1 and np.mean(difference != 0) < 0.01
    turned = Image.Exif()
    turned[274] = 6
    file = save(tmp_path / "x.png", np.rot90(wide_photo()), exif=turned)
    (result,) = magjax_check.check(file, tmp_path / "out", checks="generated", generated_model=tmp_path)
    found = result["findings"]["generated"]
    assert found["flagged"] is None and logit(found["score"]) == pytest.approx(
        REFERENCE[f"logit{side}"], abs=2e-3
    )


def test_calibrating_earns_the_generated_check_a_flag(tmp_path, monkeypatch, refused):
    monkeypatch.setattr(generated, "_load", lambda _: lambda pixels: float(pixels[0, 0, 0]) / 1000)
    (tmp_path / generated.FILE).touch()
    (honest := tmp_path / "honest").mkdir()
    for red in range(100, 119):
        Image.new("RGB", (32, 32), (red, 0, 0)).save(honest / f"{red}.png")
    Image.new("RGB", (32, 32), (120, 0, 0)).save(tmp_path / "new.png")
    files, options = [honest / "118.png", tmp_path / "new.png"], {"generated_model": tmp_path}
    results = magjax_check.check(files, tmp_path / "out", checks="generated", calibrate=honest, **options)
    assert [each["findings"]["generated"]["flagged"] for each in results] == [False, True]
    assert "set on 19 honest files" in " ".join(Page(tmp_path / "out").text.split())
    call = honest, f"--out={tmp_path}/out", f"--calibrate={honest}", f"--generated_model={tmp_path}"
    assert "at least 79 " in refused(*call, main=main)


def test_another_models_weights_are_named(tmp_path):
    safetensors.numpy.save_file({"other": np.zeros(3)}, tmp_path / generated.FILE)
    (result,) = magjax_check.check(
        save(tmp_path / "x.png", PIXELS), tmp_path / "out", checks="generated", generated_model=tmp_path
    )
    assert "does not hold the weights" in result["findings"]["generated"]["note"]


def test_the_promised_surface_and_the_manuals_flags():
    assert checks.CHECKS == ("splice", "clones", "generated", "faces", "provenance")
    assert magjax_check.__all__ == ["UsageError", "check"]
    options = "checks", "trust", "face_model", "generated_model", "against", "resume", "with_originals"
    options += "calibrate", "false_alarms", "from_list", "scores_only", "cluster", "thorough"
    assert tuple(inspect.signature(magjax_check.check).parameters) == ("paths", "out", *options)
    script = """
import contextlib, sys, magjax_check.main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(sys.stderr):
    magjax_check.main.main(["--help"])
assert "numpy" not in sys.modules
"""
    process = start("-c", script)
    flags = set(re.findall(r"--\w+", process.communicate()[1]))
    assert process.returncode == 0 and flags == {
        f"--{n}" for n in (*options, "help", "out", "plugin", "serve", "port", "cases", "download")
    }
    manual = "\n".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    used = {
        word.split("=")[0]
        for line in re.findall(r"^magjax-check .*", manual, re.M)
        for word in shlex.split(line, comments=True)
    }
    assert {"--out", "--serve"} <= {word for word in used if word.startswith("--")} <= flags


def test_a_small_size_casts_no_doubt_on_a_files_own_word(tmp_path):
    Image.fromarray(PIXELS).resize((40, 40)).save(tmp_path / "a.jpg", comment="AI-generated")
    magjax_check.check(tmp_path / "a.jpg", tmp_path / "out", checks="clones,provenance")
    page = (tmp_path / "out/report.html").read_text()
    headline = re.search(r'<p class="lead">.*?</p>', page, re.DOTALL)[0]
    assert "AI-generated" in headline and "so small" not in headline and "so small" in page
