import io

import numpy as np
import pytest
from PIL import Image
from skimage import data

from input_pipeline.media.images import encode
from input_pipeline.media.screenshots import photo_windows
from tests.input_pipeline.media.chats import THEMES, chat

PHOTOS = data.coffee(), data.chelsea(), data.rocket()[:, :300]


def boxes_in(pixels):
    return sorted(
        (rows.start, rows.stop, columns.start, columns.stop) for rows, columns in photo_windows(pixels)
    )


@pytest.mark.parametrize("theme", THEMES)
@pytest.mark.parametrize(("format", "scale"), [("PNG", 1), ("JPEG", 1), ("PNG", 2)])
def test_each_photo_of_a_chat_is_found(theme, format, scale):
    page, wanted = chat(PHOTOS, theme)
    saved = Image.open(io.BytesIO(encode(page.repeat(scale, 0).repeat(scale, 1), format)))
    np.testing.assert_allclose(np.divide(boxes_in(np.asarray(saved)), scale), wanted, atol=4)


def test_an_ordinary_picture_stays_whole():
    rows, columns = np.ogrid[:400, :600]
    studio = np.where(np.hypot(rows - 200, columns - 300)[..., None] < 150, data.coffee(), np.uint8(255))
    landscape = np.where(rows[..., None] < 200, np.uint8((120, 160, 240)), data.coffee())
    pasted_on_a_sky = landscape.copy()
    pasted_on_a_sky[30:150, 200:350] = data.chelsea()[100:220, 150:300]
    blanks = [np.zeros((*shape, 3), np.uint8) for shape in ((1, 1), (200, 2), (300, 300))]
    for pixels in *PHOTOS, data.astronaut(), studio, landscape, pasted_on_a_sky, chat([])[0], *blanks:
        assert boxes_in(pixels) == [(0, pixels.shape[0], 0, pixels.shape[1])]
