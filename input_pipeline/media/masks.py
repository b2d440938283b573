"""The one reader of masks, class maps and other tools' maps."""

import numpy as np

from input_pipeline.errors import BadFile
from input_pipeline.media.files import PathLike
from input_pipeline.media.images import eight_bits, opened, remaining_orientation, upright


def read_grey(source: PathLike | bytes) -> np.ndarray:
    """An upright uint8 (H, W) picture, such as another tool's map."""
    with opened(source) as image:
        return upright(np.asarray(eight_bits(image).convert("L")), remaining_orientation(image))


def read_mask(source: PathLike | bytes) -> np.ndarray:
    """An upright bool (H, W) mask: true where the file is over half as bright as its brightest pixel."""
    with opened(source) as image:
        values = np.asarray(image.convert("F"))
        if image.has_transparency_data:  # painted on a layer, whose hidden pixels may be of any colour
            values = values * np.asarray(image.convert("RGBA").getchannel("A"))
        values = upright(values, remaining_orientation(image))
    return values > values.max() / 2


def read_indices(source: PathLike | bytes) -> np.ndarray:
    """An upright int (H, W) class map: grey levels, or a palette's indices."""
    with opened(source) as image:
        values = upright(np.asarray(image), remaining_orientation(image)).astype(int)
    if values.ndim == 3 and np.ptp(values[..., :3], axis=-1).any():
        raise BadFile(
            f"{source!s} is in colour. A class map must hold class numbers, as grey levels or a palette."
        )
    return values if values.ndim == 2 else values[..., 0]


def read_map(source: PathLike) -> np.ndarray:
    """Another tool's map, as upright float32 (H, W) in [0, 1]."""
    return read_grey(source) / np.float32(255)
