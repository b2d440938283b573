import json

import numpy as np
import pytest
from PIL import Image

import magjax
from input_pipeline.datasets import StreetLabels, prepare_streets
from input_pipeline.datasets.reading import read_items
from input_pipeline.media.video import Frames, write_video
from magjax.main import main
from tests.magjax.translation.conftest import OWN, flags, write_streets
from tests.support import logged, photo


def read_streets(prepared, split):
    photos = read_items(prepared)
    return [photos.load(item) for item in photos.usable if item.split == split]


def test_mag_translates_with_the_splice_terms_off(runs):
    terms = {key for key in logged(runs / "modern_to_retro")[-1] if key.startswith("loss")}
    wanted = "on_spliced", "on_retouched", "semantic", "reconstruction", "image_critic", "fool_image_critic"
    assert terms == {f"loss_{term}" for term in wanted}
    assert Image.open(runs / "modern_to_retro/grid.png").size == (64, 96)


@pytest.mark.parametrize("config", OWN)
def test_photos_and_videos_keep_their_shape_and_times(tmp_path, runs, config):
    (tmp_path / "in").mkdir()
    Image.fromarray(photo()[:100, :150]).save(tmp_path / "in/a.png")
    (tmp_path / "in/b.jpg").write_bytes(b"")
    write_video(tmp_path / "in/c.mp4", [(time, photo()[:64, :128]) for time in (0, 0.1, 0.5)])
    assert main(["translate", str(tmp_path / "in"), f"--out={tmp_path}/out", f"--model={runs / config}"]) == 1
    still, broken, video = json.loads((tmp_path / "out/results.json").read_text())["results"]
    assert "b.jpg" in broken["error"]
    first = np.asarray(Image.open(tmp_path / "out" / still["translated"]))
    assert first.shape == (32, 48, 3)
    frames = [
        (round(time, 2), pixels.shape) for time, pixels in Frames(tmp_path / "out" / video["translated"])
    ]
    assert frames == [(time, (32, 64, 3)) for time in (0, 0.1, 0.5)]

    magjax.export(runs / config, tmp_path / "model")
    (again,) = magjax.translate(tmp_path / "in/a.png", tmp_path / "again", tmp_path / "model")
    np.testing.assert_array_equal(Image.open(tmp_path / "again" / again["translated"]), first)


def test_models_are_refused_by_the_other_command(tmp_path, runs, tiny_run, streets, refused):
    for command, model in ("detect", runs / "modern_to_retro"), ("translate", tiny_run):
        assert "another command" in refused(command, streets / "modern", "--out", tmp_path, "--model", model)


def test_missing_data_and_missing_classes_are_explained(tmp_path, streets, refused):
    assert "--config.data.retro=DIR" in refused("--config=cyclegan", "--workdir", tmp_path)
    labels = StreetLabels(count=2)
    prepare_streets(streets / "modern", streets / "retro", labels, None)
    call = *flags("modern_to_retro", streets), "--config.data.class_maps=", "--workdir", tmp_path
    assert "--config.loss.semantic=0" in refused(*call)


def test_class_maps_are_read_as_indices_and_bad_ones_named(tmp_path):
    write_streets(tmp_path)
    palette = Image.fromarray(np.tile(np.uint8([0, 1, 255, 255]), (48, 16)))
    palette.putpalette(np.random.default_rng(0).bytes(768))
    palette.save(tmp_path / "class_maps/0.png")
    Image.new("RGB", (64, 48), "red").save(tmp_path / "class_maps/1.png")
    Image.new("L", (9, 9)).save(tmp_path / "class_maps/2.png")
    (tmp_path / "class_maps/3.png").unlink()
    labels = StreetLabels(tmp_path / "class_maps", count=2)
    prepared = prepare_streets(tmp_path / "modern", tmp_path / "retro", labels, tmp_path / "tfds")
    (only,) = read_streets(prepared, "modern")
    assert only.classes[0, :4].tolist() == [1, 2, 0, 0]
    for words, sentence in zip(("in colour", "9×9", "no class map"), prepared.skipped, strict=True):
        assert words in sentence
    assert len(read_streets(prepared, "retro")) == 4


def test_coco_annotations_become_class_maps(tmp_path):
    write_streets(tmp_path)
    box = {"image_id": 1, "category_id": 7, "bbox": [8, 8, 16, 16], "area": 256}
    coco = {
        "images": [{"id": 1, "file_name": "0.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 7, "name": "tram"}],
        "annotations": [box | {"segmentation": [[8, 8, 24, 8, 24, 24, 8, 24]]}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    labels = StreetLabels(annotations=tmp_path / "coco.json")
    prepared = prepare_streets(tmp_path / "modern", tmp_path / "retro", labels, tmp_path / "tfds")
    labelled, other, *_ = read_streets(prepared, "modern")
    assert prepared.class_names == ("tram",) and other.classes is None
    assert labelled.classes[9:23, 9:23].all() and labelled.classes.sum() <= 17 * 17
