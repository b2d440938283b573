import numpy as np
import pytest
from PIL import Image

from input_pipeline.media.images import encode
from input_pipeline.media.masks import read_grey, read_mask
from tests.support import photo

GREY = photo()[:48, 200:264, 1]


@pytest.mark.parametrize("name", ["x.tif", "x.png"])
@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_a_turned_file_is_read_upright(tmp_path, name, mode):
    turned = Image.fromarray(np.rot90(GREY)).convert(mode)
    turned.getexif()[274] = 6
    turned.save(tmp_path / name, exif=turned.getexif())
    np.testing.assert_array_equal(read_grey(tmp_path / name), GREY)
    np.testing.assert_array_equal(read_mask(tmp_path / name), GREY.max() / 2 < GREY)


def test_masks_in_every_convention_are_one_mask():
    mask = np.zeros((32, 32), np.uint8)
    mask[8:20, 5:25] = 1
    soft = np.where(mask, 255, 0).astype(np.uint8)
    soft[7, 5:25], soft[8, 5:25] = 90, 170
    files = [encode(each, "PNG") for each in (mask, mask > 0, 255 * mask, soft, np.dstack([255 * mask] * 3))]
    files.append(encode(np.dstack([np.full_like(mask, 255)] * 3 + [255 * mask]), "PNG"))  # a painted layer
    for file in (*files, encode(255 * mask, "JPEG", quality=70)):
        np.testing.assert_array_equal(read_mask(file), mask)
