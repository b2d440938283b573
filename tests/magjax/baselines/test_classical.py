import csv
import io

import cv2
import numpy as np
import pytest
import pywt
from PIL import Image
from scipy.fft import dctn
from skimage import data
from sklearn.metrics import average_precision_score

from input_pipeline.media.images import encode, read_photo
from input_pipeline.media.masks import read_mask
from magjax.baselines.classical import (
    FREQUENCIES,
    MIN_VARIANCE,
    against_median,
    cfa,
    coefficients,
    dct,
    fit_mixture,
    log_ratios,
    luma,
    noi,
    noise_levels,
    quantisation_steps,
    spread,
)

pytestmark = pytest.mark.filterwarnings("error")
every_method = pytest.mark.parametrize("method", [noi, cfa, dct])


@pytest.fixture(scope="module", params=["astronaut", "chelsea", "01", "05", "09", "13", "17", "21"])
def photo(request):
    """A photo with no JPEG grid and no Bayer trace: two of scikit-image's, then Kodak's."""
    if request.param.isalpha():
        return getattr(data, request.param)()
    return read_photo(request.getfixturevalue("real_data") / "kodak" / f"{request.param}.png").pixels


def jpeg(pixels, quality):
    return read_photo(encode(pixels, "JPEG", quality=quality)).pixels


def demosaiced(pixels):
    """The photo as a camera with an RGGB sensor and bilinear interpolation would give it."""
    mosaic = pixels[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = pixels[::2, ::2, 0], pixels[1::2, 1::2, 2]
    return cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB)


def noisy(pixels, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (*pixels.shape[:2], 1))
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def random_pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def flagged(scores):
    return (scores > 0.5).mean()


def assert_finds(method, host, donor, *, hits, false_alarms):
    """Pastes a sixth of `donor` into `host`, off the block grid."""
    height, width = host.shape[:2]
    mask = np.zeros((height, width), bool)
    mask[height // 3 : height * 3 // 4 + 3, width // 4 + 3 : width * 2 // 3] = True
    scores = method(np.where(mask[..., None], donor, host))
    assert flagged(scores[mask]) > hits
    assert flagged(scores[~mask]) < false_alarms
    assert flagged(method(host)) < false_alarms


def test_noi_finds_another_noise_level(photo):
    assert_finds(noi, photo, noisy(photo, 30), hits=0.8, false_alarms=0.04)


def test_noi_is_quiet_on_an_evenly_noisy_photo(photo):
    assert flagged(noi(noisy(photo, 30))) < 0.01


@pytest.mark.parametrize("shift", [0, 1], ids=["RGGB", "GRBG"])
def test_cfa_finds_a_region_with_no_bayer_pattern(photo, shift):
    assert_finds(cfa, demosaiced(photo)[:, shift:], photo[:, shift:], hits=0.8, false_alarms=0.03)


def test_cfa_finds_a_region_on_the_other_lattice(photo):
    host = demosaiced(photo)
    assert_finds(cfa, host, np.roll(host, 1, axis=1), hits=0.8, false_alarms=0.03)


def test_cfa_is_quiet_on_a_cameras_jpeg(photo):
    assert flagged(cfa(jpeg(demosaiced(photo), 95))) == 0


def test_dct_finds_another_jpeg_grid(photo):
    donor = np.roll(jpeg(np.roll(photo, (3, 4), (0, 1)), 75), (-3, -4), (0, 1))
    assert_finds(dct, jpeg(photo, 75), donor, hits=0.5, false_alarms=0.03)


@pytest.mark.parametrize("quality", [50, 90])
def test_dct_reads_the_steps_of_the_files_table(photo, quality):
    file = encode(photo, "JPEG", quality=quality)
    table = np.reshape(Image.open(io.BytesIO(file)).quantization[0], (8, 8))
    pixels = read_photo(file).pixels
    assert quantisation_steps(coefficients(luma(pixels))).tolist() == [table[f] for f in FREQUENCIES]
    assert flagged(dct(pixels)) < 0.01


def test_dct_is_quiet_when_few_coefficients_survive(photo):
    assert flagged(dct(jpeg(photo, 30))) < 0.01


@pytest.mark.parametrize("method", [cfa, dct])
def test_a_photo_without_the_trace_is_quiet(photo, method):
    assert flagged(method(photo)) == 0


def test_noise_levels_equal_the_plain_form():
    grey = luma(random_pixels(37, 51, 3))
    diagonal = pywt.dwt2(grey, "db8")[1][2][1:, 1:]
    plain = [[np.median(abs(diagonal[y : y + 8, x : x + 8])) / 0.6745 for x in (0, 8, 16)] for y in (0, 8)]
    np.testing.assert_allclose(noise_levels(grey), plain, rtol=1e-4)


def test_log_ratios_equal_the_plain_form():
    green = random_pixels(19, 26)
    g = np.pad(green.astype(float), 4, "reflect")
    error = g[1:-1, 1:-1] - (g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:]) / 4
    taps = [(v, u) for v in range(-3, 4) for u in range(-3, 4) if (v + u) % 2 == 0]
    weights = [np.exp(-(v * v + u * u) / 2) for v, u in taps]
    plain = np.zeros((2, 3))
    for y, x in np.ndindex(16, 24):
        near = np.array([error[y + 3 + v, x + 3 + u] for v, u in taps])
        variance = np.average((near - np.average(near, weights=weights)) ** 2, weights=weights)
        plain[y // 8, x // 8] += (-1) ** (y + x) * np.log(max(variance, MIN_VARIANCE)) / 32
    np.testing.assert_allclose(log_ratios(green)[0], plain, atol=1e-4)


def test_coefficients_equal_the_plain_form():
    grey = luma(random_pixels(19, 26, 3))
    fast = coefficients(grey)
    for y, x in np.ndindex(2, 3):
        plain = dctn(grey[8 * y : 8 * y + 8, 8 * x : 8 * x + 8], norm="ortho")
        np.testing.assert_allclose(fast[y, x], [plain[f] for f in FREQUENCIES], atol=1e-3)


def test_the_mixture_fit_recovers_its_parameters():
    random = np.random.default_rng(0)
    x = np.concatenate([random.normal(2, 0.5, 8000), random.normal(0, 0.2, 2000)])
    np.testing.assert_allclose(fit_mixture(x), [2, 0.25, 0.04], rtol=0.1)


def test_the_scale_keeps_the_order_of_the_statistic():
    scores = against_median(np.geomspace(1e-3, 1e4, 500, dtype=np.float32), 10, 1.5)
    assert (np.diff(scores) > 0).all()


def test_a_score_stays_on_its_block_when_the_size_is_no_multiple():
    scores = np.zeros((4, 6))
    scores[2, 4] = 1
    large = spread(scores, 8, (39, 55))
    assert [np.average(axis, weights=large) for axis in np.indices(large.shape)] == [19.5, 35.5]


@every_method
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (7, 9), (8, 8), (16, 17), (300, 16), (37, 51)])
def test_any_size_gives_a_map_of_that_size(method, shape):
    colour = random_pixels(*shape, 3)
    stripes = np.zeros_like(colour) + 1
    stripes[::2] = 254
    for pixels in colour, colour[..., :1].repeat(3, axis=-1), stripes:
        scores = method(pixels)
        assert (scores.shape, scores.dtype) == (shape, np.float32)
        assert ((scores >= 0) & (scores <= 1)).all()


@every_method
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_image_is_quiet(method, level):
    assert method(np.full((64, 80, 3), level, np.uint8)).max() < 0.01


@every_method
def test_a_read_only_view_gives_the_map_of_its_copy(method):
    view = np.rot90(demosaiced(data.chelsea()))
    view.flags.writeable = False
    np.testing.assert_array_equal(method(view), method(view.copy()))


def mean_ap(method, pairs):
    """On every eighth row and column, which is close enough and keeps the sorting short."""
    return np.mean(
        [
            average_precision_score(
                read_mask(mask)[::8, ::8].ravel(), method(read_photo(image).pixels)[::8, ::8].ravel()
            )
            for image, mask in pairs
        ]
    )


def test_noi_is_near_the_public_implementation_on_casia(real_data):
    folder = real_data / "casia1"
    rows = csv.DictReader((folder / "pairs.csv").read_text().splitlines())
    pairs = [(folder / row["image"], folder / row["mask"]) for row in rows]
    assert mean_ap(noi, pairs) == pytest.approx(0.22, abs=0.02)


def test_cfa_finds_the_columbia_splices(real_data):
    images = sorted((real_data / "columbia" / "images").glob("*.tif"))
    assert mean_ap(cfa, [(x, real_data / "columbia" / "masks" / f"{x.stem}.jpg") for x in images]) > 0.9
