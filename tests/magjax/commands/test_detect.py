import json
import os
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import magjax
from magjax.detectors import TrainedDetector
from magjax.main import main
from tests.support import photo

PIXELS = photo()[::4, ::4][:96]


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.text, self.tags, self.sources = "", set(), []
        self.feed((folder / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def save(path, pixels=PIXELS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG", **options)
    return path


def map_of(out, result):
    with Image.open(out / result["map"]) as image:
        assert image.mode == "L"
        return np.asarray(image)


def test_awkward_names_and_bad_files(tmp_path, tiny_run, capsys):
    good = ["a/x.jpg", "b/x.jpg", "x.jpg", "X.JPG", "x.png", "фото 1.jpg", '<u>&"x.jpg', "y" * 251 + ".jpg"]
    good.append(os.fsdecode(b"caf\xe9.jpg"))
    folder, out = tmp_path / "in", tmp_path / "in/out"
    for name in good:
        save(folder / name)
    (folder / "empty.jpg").touch()
    (folder / "._x.jpg").touch()
    (folder / "<s>cut.png").write_bytes((folder / "x.png").read_bytes()[:2000])

    for _ in range(2):  # the second run must not take the first one's maps for photos
        assert main(["detect", str(folder), f"--out={out}", f"--model={tiny_run}"]) == 1
        written = json.loads((out / "results.json").read_text())
        assert (written["version"], written["model"], len(written["results"])) == (1, str(tiny_run), 11)
    done = [result for result in written["results"] if result["error"] is None]
    assert {result["path"] for result in done} == {f"{folder}/{name}" for name in good}
    assert len({result["map"].lower() for result in done}) == len(good)
    assert "empty.jpg is empty" in capsys.readouterr().err

    (alone,) = magjax.detect(folder / "x.png", tmp_path / "alone", tiny_run)
    for result in done:
        assert result["score"] == alone["score"]
        np.testing.assert_array_equal(map_of(out, result), map_of(tmp_path / "alone", alone))
    page = Page(out)
    assert '<u>&"x.jpg' in page.text and "<s>cut.png cannot be read" in page.text
    assert not page.tags & {"u", "s"}
    assert all(source.startswith("data:") for source in page.sources)


def test_a_turned_photo_gets_its_upright_copys_map(tmp_path, tiny_run):
    exif = Image.Exif()
    exif.update({274: 6, 271: "<u>Maker", 305: "Editor 7"})
    paths = save(tmp_path / "plain.png"), save(tmp_path / "turned.png", np.rot90(PIXELS), exif=exif)
    plain, turned = (
        map_of(tmp_path, r) for r in magjax.detect(paths, tmp_path, tiny_run, second_opinions=True)
    )
    assert plain.shape == PIXELS.shape[:2] and np.ptp(plain) > 0
    np.testing.assert_array_equal(turned, plain)
    assert all(words in Page(tmp_path).text for words in ("<u>Maker", "Editor 7", "CFA:", "not calibrated"))


def test_the_report_puts_the_highest_score_first(tmp_path):
    noisy = PIXELS.copy()
    noisy[:32, :32] = np.random.default_rng(0).integers(256, size=(32, 32, 1))
    paths = save(tmp_path / "first.png"), save(tmp_path / "second.png", noisy)
    first, second = magjax.detect(paths, tmp_path, "noi")
    text = Page(tmp_path).text
    assert second["score"] > first["score"] and text.index("second.png") < text.index("first.png")


def test_wrong_calls(tmp_path, refused):
    out, file = f"--out={tmp_path}/out", save(tmp_path / "in/x.png")
    (tmp_path / "empty").mkdir()
    assert "nothing.jpg does not exist" in refused("detect", tmp_path / "nothing.jpg", out)
    assert "empty holds no images" in refused("detect", tmp_path / "empty", out)
    assert "no model nio" in refused("detect", file, out, "--model=nio")
    assert "neither a workdir nor" in refused("detect", file, out, "--model", tmp_path)
    assert "is a file" in refused("detect", file, "--out", file, "--model=noi")
    assert "--out" in refused("detect", file)
    assert "no command detekt" in refused("detekt")
    assert not (tmp_path / "out").exists()


def test_an_export_gives_its_workdirs_results(tmp_path, tiny_run, refused):
    model, file = tmp_path / "model", save(tmp_path / "x.png")
    assert main(["export", f"--model={tiny_run}", f"--out={model}"]) == 0
    np.testing.assert_array_equal(*(magjax.load_model(each)(PIXELS).map for each in (model, tiny_run)))
    assert "holds no export" in refused("export", "--model", tiny_run, "--out", tiny_run)

    newer = shutil.copytree(model, tmp_path / "newer")
    (newer / "model.json").write_text('{"version": 99}')
    assert "Upgrade" in refused("detect", file, "--out", tmp_path, "--model", newer)
    (model / "weights.safetensors").write_bytes(b"cut")
    assert "damaged" in refused("detect", file, "--out", tmp_path, "--model", model)


@pytest.mark.parametrize("exported", [False, True])
def test_retouch_blends_by_the_attention_that_it_shows(tmp_path, tiny_run, exported):
    model = tmp_path / "model" if exported else tiny_run
    if exported:
        magjax.export(tiny_run, model)
    file = save(tmp_path / "x.png", PIXELS[:32, :32])
    assert main(["retouch", str(file), f"--out={tmp_path}", f"--model={model}"]) == 0
    after, alpha = (
        np.asarray(Image.open(tmp_path / f"{kind}/x.png.png")) / 255 for kind in ("retouched", "attention")
    )
    colour = (after - (1 - alpha[..., None]) * PIXELS[:32, :32] / 255) / alpha[..., None]
    assert np.abs(colour - 0.5).mean() < 0.15  # a retoucher starts out painting mid-grey


def test_retouch_annotates_the_input_once_and_its_result_once(tmp_path, tiny_run, monkeypatch):
    seen = []

    def logits(self, pixels, logits=TrainedDetector.logits):
        seen.append(pixels)
        return logits(self, pixels)

    monkeypatch.setattr(TrainedDetector, "logits", logits)
    (result,) = magjax.retouch(save(tmp_path / "x.png", PIXELS[:32, :32]), tmp_path, tiny_run)
    np.testing.assert_equal(seen, [PIXELS[:32, :32], np.asarray(Image.open(tmp_path / result["retouched"]))])


def test_a_tilde_is_the_home_folder_and_a_bucket_is_no_out(tmp_path, monkeypatch, refused):
    monkeypatch.setenv("HOME", str(tmp_path))
    file = save(tmp_path / "x.png")
    assert main(["detect", str(file), "--out=~/out", "--model=noi"]) == 0
    assert (tmp_path / "out/report.html").exists()
    assert "local folder" in refused("detect", file, "--out=gs://bucket/out", "--model=noi")
