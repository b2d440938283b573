"""The one image reader."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from input_pipeline.errors import BadFile
from input_pipeline.media.files import PathLike

Picture = PathLike | np.ndarray  # a file, or uint8 (H, W, 3) in RGB

MAX_PIXELS = 150_000_000
_EXIF_FIELDS = ("Make", "Model", "LensModel", "Software", "DateTimeOriginal", "DateTime")
# EXIF orientation: (mirror left to right, then this many quarter turns anticlockwise).
_TO_UPRIGHT = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}

pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # uint8 (H, W, 3) as stored, which is where the JPEG grid and the Bayer pattern are
    orientation: int
    exif: dict[str, str]  # camera, software and date fields
    note: str | None = None  # what the user should know of how it was read


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Turns an (H, W, ...) array from the stored layout to the one that a viewer shows."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(stored[:, ::-1] if mirror else stored, turns))


def as_stored(shown: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    turned = np.rot90(shown, -turns)
    return np.ascontiguousarray(turned[:, ::-1] if mirror else turned)


@contextmanager
def opened(source: PathLike | bytes) -> Iterator[Image.Image]:
    name = "The image" if isinstance(source, bytes) else source
    too_large = f"{name} has more than {MAX_PIXELS // 10**6} million pixels, which is the limit."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of damaged metadata, and of sizes under our limit
            # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
            with (
                io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
                Image.open(file) as image,
            ):
                if image.width * image.height > MAX_PIXELS:
                    raise BadFile(too_large)
                yield image
    except Image.DecompressionBombError as error:
        raise BadFile(too_large) from error
    except UnidentifiedImageError as error:
        raise BadFile(f"{name} is empty, damaged or not an image.") from error
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise BadFile(f"{name} cannot be read: {' '.join(str(error).split()).rstrip('.')}.") from error


def eight_bits(image: Image.Image) -> Image.Image:
    """Scales 16-bit and floating-point grey, which Pillow's `convert` would clip."""
    if image.mode == "F":
        if not 0 <= np.min(values := np.asarray(image)) <= np.max(values) <= 1:
            raise ValueError("its floating-point values are not all from 0 to 1")
        return Image.fromarray((255 * values).round().astype(np.uint8))
    if not image.mode.startswith("I"):
        return image
    return Image.fromarray(((np.asarray(image, np.int32).clip(0, 65535) + 128) // 257).astype(np.uint8))


def remaining_orientation(image: Image.Image) -> int:
    """What is still to be applied after decoding, in which Pillow turns a TIFF by itself.

    `ImageOps.exif_transpose` is no use here: it also rewrites the EXIF, and fails on a mistyped tag.
    """
    image.load()
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def read_photo(source: Picture | bytes) -> Photo:
    """Decodes a file, or a file's bytes. Raises `BadFile`."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.shape[2:] != (3,) or not 0 < source.size <= 3 * MAX_PIXELS:
            raise BadFile(
                f"An array must be uint8 (H, W, 3) in RGB, of up to {MAX_PIXELS // 10**6} million pixels, "
                f"not {source.dtype} {source.shape}."
            )
        return Photo(np.ascontiguousarray(source), 1, {})
    with opened(source) as image:
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        orientation = tags.get(ExifTags.Base.Orientation, 1)
        fields = {name: str(tags.get(ExifTags.Base[name], "")).strip("\0 ") for name in _EXIF_FIELDS}
        done = orientation if remaining_orientation(image) != orientation else 1
        decoded = np.asarray(image if image.mode == "RGB" else eight_bits(image).convert("RGB"))
    return Photo(as_stored(decoded, done), orientation, {k: v for k, v in fields.items() if v})


def read_upright(source: Picture | bytes) -> np.ndarray:
    """uint8 (H, W, 3), as a viewer shows it."""
    photo = read_photo(source)
    return upright(photo.pixels, photo.orientation)


def upright_size(source: PathLike | bytes) -> tuple[int, int]:
    """Width and height as a viewer shows the image. Decodes it, so a damaged file raises `BadFile`."""
    with opened(source) as image:
        return (image.height, image.width) if remaining_orientation(image) in (5, 6, 7, 8) else image.size


def encode(pixels: np.ndarray, format: str, **options: object) -> bytes:
    """The bytes of a uint8 or bool picture saved as `format`, with Pillow's options for it."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()
