"""Several sets in one call, users' methods, and the summaries."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import magjax
from forensics_core.summary import short_names
from magjax.main import main
from tests.magjax.commands.test_detect import Page, save
from tests.magjax.evaluation.test_evaluate import brightness, square

HOSTILE = "[*a|b & $x_1^2$ {50%} #~\\ <u>`é` фото --\n=1"


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    """Brightness finds all of each splice in a, and half in b. Both have an x.png."""
    monkeypatch.chdir(tmp_path)
    for name, rows in {"a": 10, "b": 5}.items():
        for image in "x", name:
            save(tmp_path / f"{name}/images/{image}.png", square(rows))
            save(tmp_path / f"{name}/masks/{image}.png", square(10))
    save(tmp_path / "a/honest/h.png", square(0))


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)) if path.endswith(".csv") else file.read()


def both(**options):
    folders = {kind: [f"a/{kind}", f"b/{kind}"] for kind in ("images", "masks")}
    return magjax.evaluate("out", **folders, authentic=["a/honest", None], strict_only=True, **options)


def one(**options):
    return magjax.evaluate("out", **{"images": "a/images", "masks": "a/masks", "strict_only": True} | options)


def test_each_of_several_sets_has_the_figures_that_it_has_alone(tmp_path):
    found = both(models=[brightness])
    assert json.loads(read("out/metrics.json")) == found and list(found) == ["a/images", "b/images"]
    assert {row["set"] for row in read("out/images.csv")} == set(found)
    mine, *floors = read("out/summary.csv")
    assert [row["method"] for row in (mine, *floors)] == ["brightness", "constant", "centre_blob"]
    assert [float(mine[f"{name}: iou"]) for name in found] == [1, 0.5]
    assert (mine["a/images: false_alarm_rate"], mine["a/images: false_alarm_rate high"]) == ("0.0", "")
    assert "too few" in Page(tmp_path / "out").text
    gap = found["b/images"]["constant"]["differences"]["brightness"]["iou"]
    assert gap == {"difference": -0.25, "interval": None, "p_value": None, "count": 2}
    assert one(authentic="a/honest", models=[brightness]) == found["a/images"]


def test_data_sets_folders_and_manifests_mix(tmp_path, capsys):
    save(tmp_path / "download/DSO-1/splicing-01.png", square(10))
    save(tmp_path / "download/DSO-1-Fake-Images-Masks/splicing-01.png", ~square(10))
    (tmp_path / "m.csv").write_text(
        "image,mask,label\nb/images/b.png,b/masks/b.png,fake\na/images/a.png,,fake\na/honest/h.png,,real"
    )
    flags = "--manifest=m.csv --images=a/images --masks=a/masks --dataset=carvalho --data=download"
    assert (
        main(["evaluate", *flags.split(), "--model=noi", "--data_dir=d", "--strict_only", "--out=out"]) == 0
    )
    found = {name: each["constant"] for name, each in json.loads(read("out/metrics.json")).items()}
    assert {name: (own["spliced"], own["unmasked"], own["authentic"]) for name, own in found.items()} == {
        "carvalho": (1, 0, 0),
        "a/images": (2, 0, 0),
        "m.csv": (2, 1, 1),
    }
    assert (found["m.csv"]["ap"], found["m.csv"]["image_f1"]) == (0.25, 0.8)
    assert read("out/summary.md") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--images=b/images", "1 --masks cannot be paired with 2 --images"),
        ("--images=b/images --masks=b/masks --authentic=a/honest", "an empty --authentic="),
        ("--dataset=casia1 --dataset=columbia --data=a", "1 --data cannot be paired with 2 --dataset"),
        ("--dataset=casia1 --manifest=m.csv --split=test --split=train", "give one --split"),
        ("--data=a", "--data goes with --dataset"),
        ("--authentic=a/images --model=noi", "both spliced and authentic"),
        ("--copy_moves", "--copy_moves goes with --dataset"),
        ("--degrade=jpeg:70 --degrade=blur:1", "--degrade once"),
        ("--out=other", "--out once"),
        ("--images=b/images --masks=b/masks --maps=a/masks", "their maps cannot be told apart"),
    ],
)
def test_unclear_flags_are_refused(flags, words, refused, tmp_path):
    assert words in refused("evaluate", "--images=a/images", "--masks=a/masks", "--out=out", *flags.split())
    assert not (tmp_path / "out").exists()


def test_files_that_are_passed_over_are_counted_in_the_tables(tmp_path):
    for name in "images/README.txt", "honest/camera.dng":
        (tmp_path / "a" / name).write_text("no pixels")
    (note,) = one(authentic="a/honest", models=[brightness])["brightness"]["notes"]
    assert "2, such as a/honest/camera.dng" in note and note in read("out/summary.md")


def test_masks_that_look_inverted_get_a_note(tmp_path):
    for name in "x", "a":
        save(tmp_path / f"a/masks/{name}.png", ~square(10))
    (note,) = one(models=[brightness])["brightness"]["notes"]
    assert note.startswith("2 of 2 masks") and "--mask_rule=dark" in note
    found = one(models=[brightness], mask_rule="dark")["brightness"]
    assert (found["f1"], found["notes"]) == (1, [])


def test_a_missing_authentic_photo_is_not_listed_as_spliced(tmp_path):
    (tmp_path / "m.csv").write_text("image,label\ngone.png,real\nlost.png,fake\na/images/a.png,fake")
    magjax.evaluate("out", manifest="m.csv", models=[brightness])
    assert [row["kind"] for row in read("out/images.csv")[:2]] == ["authentic", "spliced"]


def test_each_set_has_its_own_folder_of_maps():
    for name in "ab":
        shutil.copytree(f"{name}/images", f"tool/{name}/images")
    assert [each["tool"]["iou"] for each in both(maps=["tool"]).values()] == [1, 0.5]


def test_sets_get_short_names_that_differ():
    assert short_names(["casia1", "/x/a/images", "casia1"]) == ["casia1", "a/images", "casia1 (2)"]
    assert short_names(["/x/a/images", "/y/a/images"]) == ["x/a/images", "y/a/images"]


def test_names_stay_text(tmp_path):
    both(models={HOSTILE: brightness, "=noi": "noi"})
    assert [row["method"] for row in read("out/summary.csv")][:2] == [HOSTILE, "'=noi"]
    assert r"| \[\*a\|b &amp; \$x_1^2\$ {50%} #\~\\ &lt;u&gt;\`é\` фото -- =1 |" in read("out/summary.md")
    assert r"{[}{*}a\textbar{}b \& \$x\_1\textasciicircum{}2\$ \{50\%\} \#" in read("out/summary.tex")
    assert "u" not in Page(tmp_path / "out").tags


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_with_no_package(tmp_path):
    both(models={"noi": "noi", HOSTILE: brightness, "*": lambda pixels: None})
    (tmp_path / "p.tex").write_text(
        r"\documentclass{article}\begin{document}\input{out/summary}\end{document}"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "p.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert run.returncode == 0, run.stdout


def test_a_methods_fault_costs_it_that_image_and_shows_in_the_tables(tmp_path, caplog):
    for index in range(10):
        for kind in "images", "masks":
            save(tmp_path / f"a/{kind}/{index}.png", square(index + 1))

    def fussy(pixels):
        assert pixels[1].any(), "too thin"
        found = brightness(pixels)
        pixels[:] = 0  # which the next method must not see
        return found

    found = one(models={"fussy": fussy, "sound": brightness, "levels": lambda pixels: pixels[..., 0]})
    assert [(own["spliced"], own["failed"], own["iou"]) for own in list(found.values())[:3]] == [
        (11, 1, 1),
        (12, 0, 1),
        (0, 12, None),
    ]
    assert "1.000†" in read("out/summary.md")
    for text in read("out/summary.md"), read("out/summary.tex"), Page(tmp_path / "out").text:
        assert "levels failed on 12 of 12 in a/images, so it has no figures" in text
    for text in caplog.text, Page(tmp_path / "out").text:
        assert "fussy failed on 0.png: AssertionError: too thin" in text
        assert text.count("Divide grey levels by 255") == 3
    assert read("out/images.csv")[35]["error"].startswith("The method levels failed on x.png")


def test_two_methods_of_one_name_are_refused():
    with pytest.raises(magjax.UsageError, match="Two methods are named <lambda>"):
        one(models=[lambda pixels: 0, lambda pixels: 1])


def test_a_sideways_photo_has_its_upright_copys_figures(tmp_path):
    def ramp(pixels):
        return np.linspace(1, 0, pixels[..., 0].size).reshape(pixels.shape[:2]) * (pixels[..., 0] / 255)

    options = {"models": [ramp], "maps": ["b/masks"], "strict_only": False}
    shutil.copy("b/masks/b.png", "b/masks/a.png")
    wanted, exif = one(**options), Image.Exif()
    exif[274] = 6
    for name in "a", "x":
        Image.fromarray(np.rot90(square(10))).save(f"a/images/{name}.png", exif=exif)
    assert one(**options) == wanted and wanted["ramp"]["iou"] == wanted["b/masks"]["iou"] == 1


def test_ignored_pixels_are_in_no_figure(tmp_path):
    mask, photo = square(6) // 255, np.random.default_rng(0).integers(100, size=(40, 50), dtype=np.uint8)
    mask[6:12], photo[3:12] = 255, 255
    for name in "a", "x":
        save(tmp_path / f"a/masks/{name}.png", mask)
        save(tmp_path / f"a/images/{name}.png", photo)
    found = one(models=[brightness], mask_rule="ignore_255", strict_only=False)
    assert found["brightness"]["iou"] == 0.5
    kept = mask < 255
    assert found["brightness"]["pixel_auc"] == pytest.approx(roc_auc_score(mask[kept], photo[kept]))
    assert found["constant"]["paper_map"] == pytest.approx(6 / 34, abs=0.002)


def test_a_users_file_in_out_is_kept_and_nothing_is_scored(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.tex").write_text("mine")
    calls = []
    with pytest.raises(magjax.UsageError, match="would be overwritten"):
        one(models=[calls.append])
    assert read("out/summary.tex") == "mine" and not calls


def test_flags_that_folders_have_no_use_for_get_a_warning(caplog):
    assert one(models=[brightness], split="train", test_list="t.txt")["brightness"]["iou"] == 1
    assert "--split is ignored" in caplog.text and "--test_list are ignored" in caplog.text
