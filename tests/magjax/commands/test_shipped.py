import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import magjax
from forensics_base.errors import UsageError
from forensics_core.config import differences
from input_pipeline.media.images import encode
from magjax.demo import sample_splice
from magjax.detectors import SHIPPED_MODELS, read_model
from tests.input_pipeline.media.chats import chat
from tests.magjax.commands.test_detect import Page, map_of


@pytest.mark.usefixtures("dinov2")
def test_out_of_the_box_it_finds_the_demos_splice(tmp_path):
    untouched, spliced, mask = sample_splice()
    for name, pixels in {"a": spliced, "b": untouched, "c": spliced[:37, :51]}.items():
        (tmp_path / f"{name}.jpg").write_bytes(encode(pixels, "JPEG", quality=85))
    forged, honest, tiny = magjax.detect(tmp_path, tmp_path / "out")
    assert forged["score"] > 0.5 > honest["score"]
    assert average_precision_score(mask.ravel(), map_of(tmp_path / "out", forged).ravel()) > 0.9
    assert np.shape(map_of(tmp_path / "out", tiny)) == (37, 51)
    text = Page(tmp_path / "out").text
    assert all(words in text for words in ("It is often wrong", "AI-generated", "so small"))


@pytest.mark.usefixtures("dinov2")
def test_a_transparent_part_is_no_splice_and_hides_none(tmp_path):
    untouched, spliced, mask = sample_splice()
    changed = mask | (spliced != untouched).any(2)
    files = {"a": (spliced, changed), "b": (untouched, changed), "c": (spliced, mask[:, ::-1])}
    for name, (pixels, hole) in files.items():
        (tmp_path / f"{name}.png").write_bytes(encode(np.dstack([pixels, ~hole * np.uint8(255)]), "PNG"))
    covered, honest, forged = magjax.detect(tmp_path, tmp_path / "out")
    assert covered["score"] == honest["score"] < 0.5 < forged["score"]
    assert not np.asarray(map_of(tmp_path / "out", forged))[mask[:, ::-1]].any()


@pytest.mark.usefixtures("dinov2")
def test_a_photo_in_a_chat_gets_its_own_verdict_and_its_map_is_put_back():
    untouched, spliced, mask = sample_splice()
    model = magjax.load_model()
    page, (_, (top, bottom, left, right)) = chat([untouched, spliced])
    found, whole = model(page), np.zeros(page.shape[:2], bool)
    whole[top:bottom, left:right] = mask
    assert found.score > 0.5 > model(chat([untouched])[0]).score
    assert average_precision_score(whole.ravel(), found.map.ravel()) > 0.9


def test_the_larger_model_finds_the_demos_splice():
    untouched, spliced, mask = sample_splice()
    try:
        model = magjax.load_model("shipped_base")
    except UsageError as error:
        assert "could not be downloaded" in str(error)
        pytest.skip(str(error))
    assert (found := model(spliced)).score > 0.5 > model(untouched).score
    assert average_precision_score(mask.ravel(), found.map.ravel()) > 0.9


@pytest.mark.parametrize(
    ("name", "recipe", "step"), [("shipped", "mag_distilled", 1400), ("shipped_base", "mag_base", 650)]
)
def test_a_shipped_model_is_small_calibrated_and_of_its_config(name, recipe, step):
    folder = SHIPPED_MODELS[name]
    assert (folder / "weights.safetensors").stat().st_size < (10**7 if name == "shipped" else 15 * 10**6)
    described = read_model(name)
    own = ["seed", "false_alarms", "data.validation_examples"] * (name == "shipped_base")
    own += [f"data.{key}" for key in ("photos", "object_masks", "start", "sources", "data_dir")]
    assert differences(described.config, magjax.load_config(recipe), own) == []
    assert described.step == step  # the card says so
    assert described.calibration["false_alarms"] == 0.02
    assert "/" not in (folder / "model.json").read_text()
