import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import magjax
from forensics_base.errors import BadFile, UsageError
from input_pipeline.batches import Examples, batches, stacked
from input_pipeline.folders import ByName
from input_pipeline.items import Item, ItemSet, LabelledImage
from input_pipeline.sources import Source, open_source
from input_pipeline.splices.composites import Composer
from input_pipeline.splices.cutouts import find_photos
from magjax.data import ExampleSpec, composers, edge_band, from_labelled, open_data


def open_folders(images, masks, authentic=None, mask_rule=""):
    return open_source(Source("folders", images, masks=masks, authentic=authentic, mask_rule=mask_rule))


def names(found):
    """Returns the names of the usable items, and those of the skipped ones."""
    return [item.name for item in found.usable], [item.name for item in found.skipped]


def first(found):
    return found.load(found.usable[0])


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


def test_a_mask_gives_a_photo_an_object_without_a_class(coco, tmp_path, caplog):
    (tmp_path / "instances.json").unlink()
    mask = np.zeros((200, 200), bool)
    mask[60:140, 50:140] = True
    save(tmp_path / "masks/kite.png", mask)
    empty, kite = find_photos([coco], object_masks=[tmp_path / "masks"])
    assert empty.instances is None and "empty.png has no mask" in caplog.text
    (found,) = kite.instances
    assert (found.box, found.area) == ((50, 60, 90, 80), 7200)
    np.testing.assert_array_equal(kite.mask(found, (200, 200)), mask)
    assert Composer([empty, kite], ["kite"]).make(1, (64, 64), np.random.default_rng(0)).classes is None
    with pytest.raises(UsageError, match="more folders than data"):
        find_photos([coco], object_masks=[tmp_path / "masks"] * 2)


def test_an_objects_mask_may_have_another_scale_but_not_another_shape(coco, tmp_path):
    (tmp_path / "instances.json").unlink()
    mask = np.zeros((200, 200), bool)
    mask[60:140, 50:140] = True
    save(tmp_path / "masks/kite.png", mask[::2, ::2])
    save(tmp_path / "masks/empty.png", mask[:150])
    empty, kite = find_photos([coco], object_masks=[tmp_path / "masks"])
    np.testing.assert_array_equal(kite.mask(kite.instances[0], kite.pixels().shape), mask)
    with pytest.raises(BadFile, match="is 200×200, but is annotated as 200×150"):
        empty.pixels()


def test_mask_and_class_lie_on_the_pasted_object(coco):
    composer, overlaps = Composer(find_photos([coco]), ["kite"]), []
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
    assert len(training.sources) == 5 and len(validation.sources) == 2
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
    image = first(open_folders(tmp_path / "images", tmp_path / "masks"))
    np.testing.assert_array_equal(image.mask, image.pixels[..., 0] > 0)


def test_a_mask_that_two_images_could_own_goes_to_neither(tmp_path):
    for name in "images/a/x.png", "images/b/x.png", "images/y.JPG", "masks/x.png", "masks/y_gt.png":
        save(tmp_path / name, np.ones((8, 8), np.uint8))
    found = open_folders(tmp_path / "images", tmp_path / "masks")
    assert names(found) == (["y.JPG"], ["a/x.png", "b/x.png"])


PHOTO = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
CORNER = np.pad(np.ones((8, 8), bool), (0, 16))


@pytest.mark.parametrize("mask", ["a_mask.png", "a-GT.png", "a.jpg_mask.png", "mask_a.png", "gt/a_gt.png"])
def test_masks_among_the_images_are_no_forgeries(tmp_path, mask):
    for name in "mixed/a.jpg", "mixed/gas_mask.png":
        save(tmp_path / name, PHOTO)
    for name in f"mixed/{mask}", f"masks/{mask}", "mixed/z_gt.png", "masks/z_gt.png", "masks/gas_mask.png":
        save(tmp_path / name, CORNER)
    apart = open_folders(tmp_path / "mixed", tmp_path / "masks")
    assert names(apart) == (["a.jpg", "gas_mask.png"], [])
    together = open_folders(tmp_path / "mixed", tmp_path / "mixed")
    assert names(together) == (["a.jpg"], ["gas_mask.png"])
    np.testing.assert_array_equal(first(together).mask, CORNER)


def test_side_by_side_a_mask_is_never_taken_for_a_map(tmp_path):
    for name in "a.png", "a_mask.png", "a_map.png", "b.png", "b_mask.png":
        save(tmp_path / name, CORNER)
    assert ByName(tmp_path, "mask", [tmp_path]).find("a.png").name == "a_mask.png"
    assert ByName(tmp_path, "map", [tmp_path]).find("a.png").name == "a_map.png"
    with pytest.raises(BadFile, match=r"expected .*b_map\.png"):
        ByName(tmp_path, "map", [tmp_path]).find("b.png")


def test_columbia_as_it_unpacks(tmp_path):
    for kind in "splc", "auth":
        save(tmp_path / kind / "x.tif", PHOTO)
        for ending in "", "_3", "_old":
            colours = np.where(CORNER[..., None], (200, 0, 0), (0, 200, 0)).astype(np.uint8)
            save(tmp_path / kind / f"edgemask/x_edgemask{ending}.jpg", colours)
    found = open_folders(tmp_path / "splc", tmp_path / "splc/edgemask", tmp_path / "auth")
    assert names(found) == (["x.tif", "x.tif"], [])
    np.testing.assert_array_equal(first(found).mask, ~CORNER)


def test_the_rule_and_the_ignored_pixels_reach_the_image(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "x.png", PHOTO, exif=exif)
    save(tmp_path / "x_mask.png", np.rot90(CORNER * np.uint8(255), -1))
    image = first(open_folders(tmp_path, tmp_path, mask_rule="ignore_255"))
    assert not image.mask.any()
    np.testing.assert_array_equal(image.ignored, CORNER)
    with pytest.raises(UsageError, match="no mask rule 'white'"):
        open_folders(tmp_path, tmp_path, mask_rule="white")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_photo_gives_the_training_example_of_its_upright_copy(tmp_path, orientation):
    exif, stored = Image.Exif(), np.kron(PHOTO[:6, :6], np.ones((3, 3, 1), np.uint8))
    exif[274] = orientation
    save(tmp_path / "turned/x.png", stored, exif=exif)
    save(
        tmp_path / "upright/x.png", np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "turned/x.png")))
    )
    save(tmp_path / "masks/x.png", np.pad(np.ones((18, 9), bool), ((0, 0), (0, 9))))
    turned, upright = (
        from_labelled(open_folders(tmp_path / name, tmp_path / "masks"), ExampleSpec(16, 2)).draw(0, 0, 0)
        for name in ("turned", "upright")
    )
    for key in upright:
        np.testing.assert_array_equal(turned[key], upright[key], key)


def test_mag_crops_a_photos_own_pixels_and_validates_on_whole_ones(tmp_path):
    rows, columns = np.mgrid[:100, :150].astype(np.uint8)
    save(tmp_path / "images/x.png", np.dstack([rows, columns, rows]))
    save(tmp_path / "masks/x.png", rows < 50)
    config = magjax.load_config("mag", {"data.images": tmp_path, "data.size": 32})
    data = open_data(config.data, with_authentic=True)
    corners = set()
    for index in range(10):
        example = data.training.draw(0, 0, index)
        for pixels in example["spliced"].astype(int), example["authentic"].astype(int):
            assert pixels.shape == (32, 32, 3)
            assert (np.diff(pixels[..., 0], axis=0) == 1).all() and (abs(np.diff(pixels[..., 1])) == 1).all()
        np.testing.assert_array_equal(example["mask"], example["spliced"][..., 0] < 50)
        corners.add(tuple(example["spliced"].min((0, 1))))
    assert len(corners) == 10
    assert np.ptp(data.validation.draw(0, 0, 0)["spliced"][..., 1]) > 120


def test_a_varied_image_changes_its_frame_and_tone_and_keeps_its_labels_in_place():
    mask = np.pad(np.ones((40, 50), bool), [(30, 30), (20, 80)])
    image = LabelledImage("x", np.dstack([40 + mask * np.uint8(170)] * 3), mask, mask * np.uint8(2))
    images = ItemSet([Item(Path("x"), forged=True)], lambda _: image)
    examples = from_labelled(images, ExampleSpec(96, 2, varied_share=1.0))
    made = stacked([examples.draw(0, 0, index) for index in range(20)])
    for pixels, marked, classes in zip(made["spliced"], made["mask"] > 0, made["classes"], strict=True):
        grey = pixels.mean(2)
        bright = grey > (grey.min() + grey.max()) / 2
        assert marked.any() and np.mean(bright != marked) < 0.02 and np.mean((classes == 2) != marked) < 0.02
    assert np.ptp(made["mask"].mean((1, 2))) > 0.1 and np.ptp(np.median(made["spliced"], (1, 2, 3))) > 10


def test_an_image_smaller_than_the_crop_is_enlarged_in_proportion():
    mask = np.pad(np.ones((8, 8), bool), [(4, 4), (6, 6)])
    image = LabelledImage("x", np.dstack([mask * np.uint8(255)] * 3), mask)
    images = ItemSet([Item(Path("x"), forged=True)], lambda _: image)
    example = from_labelled(images, ExampleSpec(32, 2, rescale=False)).draw(0, 0, 0)
    assert example["spliced"].shape == example["authentic"].shape == (32, 32, 3)
    assert example["mask"].sum(0).max() == example["mask"].sum(1).max() == 16
    np.testing.assert_array_equal(example["mask"], example["spliced"][..., 0] > 127)


@pytest.mark.parametrize("kind", ["labelled", "composites"])
def test_classes_are_blanked_inside_the_splice_and_nowhere_else(coco, kind):
    def examples(blank):
        if kind == "composites":
            keys = {"data.photos": coco, "data.size": 64, "data.validation_share": 0.0}
            config = magjax.load_config(
                "mag", keys | ({} if blank else {"data.blank_spliced_classes": False})
            )
            made = open_data(config.data, with_authentic=True).training
        else:
            image = LabelledImage("x", PHOTO, CORNER, np.full((24, 24), 3, np.uint8))
            images = ItemSet([Item(Path("x"), forged=True)], lambda _: image)
            made = from_labelled(images, ExampleSpec(24, 2, blank_spliced_classes=blank))
        return stacked([made.draw(made.count - 1, 0, index) for index in range(6)])

    kept, blanked = examples(False), examples(True)
    assert (kept["classes"] * kept["mask"]).any() and blanked["classes"].any()
    np.testing.assert_equal(blanked, kept | {"classes": kept["classes"] * (1 - kept["mask"])})
