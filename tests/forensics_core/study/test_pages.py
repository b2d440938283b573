import base64
import functools
import json
import re
import shutil

import pytest
from PIL import Image

import magjax
import qnetjax
from input_pipeline.media.images import read_photo
from magjax.main import main
from qnetjax.main import main as qnet_main
from qnetjax.scoring import Score
from tests.forensics_core.test_runner import contents, stopping
from tests.qnetjax.quality.conftest import write_tree
from tests.support import photo


@pytest.fixture
def fooling(tmp_path):
    exif = Image.Exif()
    exif[0x0131] = "Forger 2.0"
    for index in range(4):
        for name, size, ending in ("genuine", 90, "jpg"), ("forged", 60, "png"):
            (tmp_path / name).mkdir(exist_ok=True)
            picture = Image.fromarray(photo()[60 * index :][:size, :120])
            picture.save(tmp_path / f"{name}/{name}{index}.{ending}", exif=exif)
    assert (
        main(["study", f"--real={tmp_path}/genuine", f"--fake={tmp_path}/forged", f"--out={tmp_path}/study"])
        == 0
    )
    return tmp_path / "study"


def fill_in(page, study, rater, key_for):
    """Answers by keyboard, with a slip that is corrected and a reload. Returns the order shown."""
    items, order = json.loads((study / "key.json").read_text())["items"], []
    page.goto((study / "study.html").as_uri())
    page.get_by_label("Your name").fill(rater)
    page.keyboard.press("Enter")
    page.locator("#choices button").first.click()
    page.keyboard.press("Backspace")
    for number in range(len(items)):
        if number == 2:
            page.reload()
        assert page.inner_text("#progress") == f"{rater}: {number + 1} of {len(items)}"
        order.append(page.evaluate("sitting.order[place]"))
        assert page.evaluate("id => $('stage').innerHTML === $(id).innerHTML", order[-1])
        page.keyboard.press(key_for(items[order[-1]]))
    with page.expect_download() as download:
        page.get_by_text("Save answers as CSV").click()
    download.value.save_as(study / "returned" / download.value.suggested_filename)
    page.get_by_text("Change rater").click()
    return order


def test_the_page_holds_nothing_that_gives_answers_away(fooling, refused):
    text = (fooling / "study.html").read_text()
    pictures = [base64.b64decode(data) for data in re.findall(r"data:image/jpeg;base64,([^\"]+)", text)]
    assert [(read_photo(p).pixels.shape, read_photo(p).exif) for p in pictures] == [((60, 80, 3), {})] * 8
    assert not re.search("genuine|forged|http", re.sub(r"base64,[^\"]+", "", text))
    call = "study", "--real", fooling.parent / "genuine", "--fake", fooling.parent / "forged"
    assert "holds a study" in refused(*call, "--out", fooling)


def test_real_or_fake(page, fooling, tmp_path):
    first = fill_in(page, fooling, '=1+1, "Zoë"', lambda item: "f" if item["fake"] else "R")
    second = fill_in(page, fooling, "<b>", lambda item: "r" if "3." in item["path"] else "f")
    assert first != second or first != sorted(first)
    assert "\"'=1+1" in "".join(path.read_text() for path in (fooling / "returned").iterdir())
    found = magjax.analyse_study(fooling, fooling / "returned", tmp_path / "out")
    assert found["fooling_rate"][str(tmp_path / "forged")]["share"] == 1 / 8
    assert found["real_called_real"]["share"] == 5 / 8
    page.goto((tmp_path / "out/report.html").as_uri())
    assert "12.5%" in page.inner_text("table") and "<b>" in page.inner_text("body")


def test_a_double_click_is_one_answer_and_an_older_tab_saves_all(page, fooling):
    def save(tab):
        with tab.expect_download() as download:
            tab.get_by_text("Save answers as CSV").click()
        return download.value.suggested_filename, len(download.value.path().read_text().splitlines()) - 1

    page.goto((fooling / "study.html").as_uri())
    page.get_by_label("Your name").fill("a")
    page.keyboard.press("Enter")
    page.locator("#choices button").first.dblclick()
    assert save(page) == ("ratings-a-only-1-of-8.csv", 1)
    newer = page.context.new_page()
    newer.goto(page.url)
    for _ in range(7):
        newer.keyboard.press("r")
    page.get_by_text("That was the last").wait_for()
    assert save(page) == save(newer) == ("ratings-a.csv", 8)


@pytest.mark.usefixtures("dinov2")
def test_pairs_and_levels(page, tmp_path):
    tree = write_tree(tmp_path / "tree", latents=1)
    for design in "pairs", "levels":
        assert (
            qnet_main(
                [
                    "study",
                    str(tree),
                    "--cropped",
                    f"--design={design}",
                    "--count=6",
                    f"--out={tmp_path / design}",
                ]
            )
            == 0
        )

    def better(item):
        return "ArrowLeft" if item["faces"][0]["quality"] > item["faces"][1]["quality"] else "ArrowRight"

    fill_in(page, tmp_path / "pairs", "a", better)
    found = qnetjax.analyse_study(tmp_path / "pairs", tmp_path / "pairs/returned", tmp_path / "out")
    assert (found["agreement"]["share"], found["agreement"]["count"]) == (1, 6)

    fill_in(page, tmp_path / "levels", "a", lambda item: "5")
    found = qnetjax.analyse_study(tmp_path / "levels", tmp_path / "levels/returned", tmp_path / "out")
    rated = [row for row in found["good"].values() if row["count"]]
    assert {row["share"] for row in rated} == {1} and sum(row["count"] for row in rated) == 6


@pytest.mark.usefixtures("dinov2")
def test_a_study_of_faces_resumes(tmp_path, monkeypatch):
    tree = write_tree(tmp_path / "tree", latents=1)
    call = functools.partial(qnetjax.make_study, tree, design="pairs", count=2, cropped=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Score, "examine", stopping(Score.examine, at=4))
        call(tmp_path / "out")
    assert not contents(tmp_path / "out")
    keys = (
        json.loads(call(tmp_path / name, resume=True).with_name("key.json").read_text())
        for name in ("out", "whole")
    )
    resumed, whole = (sorted(map(str, key["items"].values())) for key in keys)
    assert resumed == whole and len(whole) == 2


def test_no_scene_is_shown_by_two_methods(fooling, tmp_path):
    shutil.copytree(tmp_path / "forged", tmp_path / "other")
    magjax.make_study(tmp_path / "genuine", [tmp_path / "forged", tmp_path / "other"], tmp_path / "two")
    fakes = [i for i in json.loads((tmp_path / "two/key.json").read_text())["items"].values() if i["fake"]]
    assert sorted(item["path"][-5] for item in fakes) == list("0123")
    assert sum(item["folder"].endswith("other") for item in fakes) == 2
