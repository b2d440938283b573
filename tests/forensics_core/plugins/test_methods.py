"""What a user's method returns is checked, and what it is given is upright."""

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import magjax
from magjax.detectors import load_method
from tests.support import photo

pytestmark = pytest.mark.usefixtures("registries")
PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
MAP = PIXELS[..., 0] / 255


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (magjax.Detection.of(PIXELS[..., 0]), "Divide grey levels by 255"),
        (magjax.Detection.of(8 * MAP - 4), "Logits need a sigmoid"),
        (magjax.Detection.of(MAP.T), "transposed"),
        (magjax.Detection.of(PIXELS / 255), r"shape \(6, 8, 3\)"),
        (magjax.Detection(np.where(MAP > 0.5, np.nan, MAP), 0.5), "map holds NaN"),
        (magjax.Detection(MAP, np.nan), "score holds NaN"),
        (magjax.Detection(MAP, 87), "score is 87"),
        (magjax.Detection(MAP, None), "score is NoneType"),
        ((MAP, 0.5), "gave tuple"),
        (None, "gave NoneType"),
    ],
)
def test_a_wrong_result_names_the_method_and_the_cause(found, cause):
    with pytest.raises(magjax.BadFile, match=f"The method mine failed on the picture: .*{cause}"):
        load_method(lambda _: found, "mine")(PIXELS)


@pytest.mark.parametrize("map", [MAP, MAP > 0.5, jnp.asarray(MAP, jnp.bfloat16), MAP * 1.00001])
def test_any_array_of_chances_is_a_map(map):
    for result in (
        map,
        magjax.Detection.of(map),
        magjax.Detection(map, jnp.quantile(map * 1.0, 0.99).clip(max=1)),
    ):
        found = load_method(lambda _, result=result: result)(PIXELS)
        assert found.map.dtype == np.float32 and found.map.max() <= 1
        np.testing.assert_allclose(found.map, np.asarray(map, float), atol=1e-4)
        assert found.score == pytest.approx(np.quantile(np.asarray(map, float), 0.99), abs=1e-2)


def test_a_method_cannot_change_the_pixels_of_the_next():
    pixels = PIXELS.copy()
    load_method(lambda seen: seen.fill(0) or MAP)(pixels)
    np.testing.assert_array_equal(pixels, PIXELS)


@pytest.mark.parametrize("as_stored", [False, True])
def test_only_a_method_that_reads_the_grid_sees_a_photo_sideways(tmp_path, as_stored):
    exif, seen = Image.Exif(), []
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.png", exif=exif)
    magjax.register_method("turned", as_stored=as_stored)(lambda p: seen.append(p) or p[..., 0] / 255)
    np.testing.assert_allclose(magjax.load_model("turned")(tmp_path / "a.png").map, MAP, atol=1e-6)
    np.testing.assert_array_equal(seen[0], np.rot90(PIXELS) if as_stored else PIXELS)


def test_a_wrong_registration_is_refused():
    def first(pixels): ...
    def second(pixels): ...

    magjax.register_method("mine")(first)
    magjax.register_method("mine")(first)  # as when a config file is run again
    for register, words in (
        (lambda: magjax.register_method("mine")(second), "mine exists already"),
        (lambda: magjax.register_method("noi")(first), "noi exists already"),
        (lambda: magjax.register_method("shipped")(first), "shipped exists already"),
        (lambda: magjax.register_method(first), "a name of letters"),
        (lambda: magjax.register_annotator("mine")(first), "flax.linen.Module"),
    ):
        with pytest.raises(magjax.UsageError, match=words):
            register()


def test_a_trained_model_sees_a_photo_upright_and_without_its_frame(tmp_path, tiny_run):
    bare, exif = photo()[100:164, 150:246], Image.Exif()
    exif[0x0112] = 6
    framed = np.pad(bare, ((9, 9), (20, 20), (0, 0)), constant_values=255)
    Image.fromarray(np.rot90(framed)).save(tmp_path / "a.png", exif=exif)
    model = magjax.load_model(tiny_run)
    found, wanted = model(tmp_path / "a.png"), model(bare)
    assert found.score == wanted.score
    np.testing.assert_array_equal(found.map, np.pad(wanted.map, ((9, 9), (20, 20))))
