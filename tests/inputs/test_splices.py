import json

import numpy as np
import pytest
from PIL import Image

import magjax
from input_pipeline.batches import Examples, batches
from input_pipeline.errors import BadFile, UsageError
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.folders import open_folders
from input_pipeline.splices.shapes import edge_band
from input_pipeline.splices.sources import find_sources
from magjax.training.data import composers, open_data


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


@pytest.fixture
def coco(tmp_path):
    """A grey photo, and a grey one with a red square, which is annotated as a kite."""
    pixels = np.full((200, 200, 3), 128, np.uint8)
    save(tmp_path / "images/empty.png", pixels)
    pixels[60:140, 60:140] = 255, 0, 0
    save(tmp_path / "images/kite.png", pixels)
    square = {"segmentation": [[60, 60, 140, 60, 140, 140, 60, 140]], "bbox": [60, 60, 80, 80], "area": 6400}
    described = {
        "images": [
            {"id": i, "file_name": f"{n}.png", "width": 200, "height": 200}
            for i, n in enumerate(["empty", "kite"])
        ],
        "annotations": [{"image_id": 1, "category_id": 38, **square}],
        "categories": [{"id": 38, "name": "kite"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(described))
    return str(tmp_path / "images")


def test_mask_and_class_lie_on_the_pasted_object(coco):
    composer, overlaps = Composer(find_sources([coco]), ["kite"]), []
    for seed in range(40):
        made = composer.make(0, (96, 64), np.random.default_rng(seed))
        assert made.pixels.shape == (64, 96, 3) and made.mask.any()
        red, labelled = made.pixels[..., 0] > made.pixels[..., 2].astype(int) + 45, made.classes == 1
        assert (labelled & ~made.mask).sum() <= 0.15 * labelled.sum()
        if labelled.any():
            overlaps.append((red & labelled).sum() / (red | labelled).sum())
    assert len(overlaps) > 15 and np.median(overlaps) > 0.75


def test_photos_without_annotations_give_shapes_and_no_classes(tmp_path):
    for name, size in {"a": (37, 51), "b": (300, 20), "c": (1, 1)}.items():
        save(
            tmp_path / f"{name}.png", np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
        )
    data = open_data(
        magjax.load_config("mag_small", {"data.photos": str(tmp_path)}).data, with_authentic=True
    )
    examples = [data.training.draw(index % 2, 0, index) for index in range(30)]
    assert data.class_names == ()
    assert not any(example["has_classes"] for example in examples)
    masks = [example["mask"].tobytes() for example in examples if example["mask"].any()]
    assert len(set(masks)) == len(masks) > 20  # a donor of one pixel can leave no mask


def test_training_and_validation_share_no_photo():
    training, validation, _ = composers(magjax.load_config("mag_demo").data)
    assert len(training.sources) == 6 and len(validation.sources) == 1
    assert not set(training.sources) & set(validation.sources)


def test_edge_band_by_hand():
    mask = np.array([[0, 0, 0, 0, 1, 1, 1, 1]] * 3, np.uint8)
    assert edge_band(mask, 4)[0].tolist() == [0, 0, 1, 1, 1, 1, 0, 0]


def test_a_batch_is_a_function_of_the_seed_and_the_step():
    examples = Examples(6, lambda item, rng: {"x": np.array([item, rng.random()])})

    def taken(seed, steps, threads):
        with batches(examples, seed=seed, batch_size=2, steps=steps, threads=threads) as stream:
            return np.array([batch["x"] for batch in stream])

    whole = taken(1, range(6), 1)
    np.testing.assert_array_equal(taken(1, range(4, 6), 3), whole[4:])
    assert sorted(whole[:3, :, 0].ravel()) == list(range(6))
    assert not np.array_equal(taken(2, range(6), 1), whole)


def test_a_set_of_only_bad_files_is_refused():
    def make(item, rng):
        raise BadFile("x.jpg is empty.")

    with pytest.raises(UsageError, match="is empty"):
        Examples(3, make).draw(0, 0, 0)


def test_a_mask_is_read_as_drawn_on_the_upright_photo(tmp_path):
    stored, exif = np.zeros((20, 30, 3), np.uint8), Image.Exif()
    stored[:5, :10], exif[274] = 255, 6
    save(tmp_path / "images/x.png", stored, exif=exif)
    save(tmp_path / "masks/x.png", np.rot90(stored[..., 0], -1))
    image = open_folders(tmp_path / "images", tmp_path / "masks").spliced[0]
    np.testing.assert_array_equal(image.mask, image.pixels[..., 0] > 0)


def test_a_mask_that_two_images_could_own_goes_to_neither(tmp_path):
    for name in "images/a/x.png", "images/b/x.png", "images/y.JPG", "masks/x.png", "masks/y_gt.png":
        save(tmp_path / name, np.ones((8, 8), np.uint8))
    found = open_folders(tmp_path / "images", tmp_path / "masks")
    assert (found.names, len(found.skipped)) == (["y.JPG"], 2)
