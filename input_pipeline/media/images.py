"""The one image reader."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from input_pipeline.media import jpeg, kinds, tiff
from input_pipeline.media.colours import HLG, PQ, over_white, to_eight_bits, tone_mapped
from input_pipeline.media.files import IS_RAW, IS_VIDEO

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


@dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # uint8 (H, W, 3) as stored, which is where the JPEG grid and the Bayer pattern are
    orientation: int
    exif: dict[str, str]  # camera, software and date fields
    note: str | None = None  # what the user should know of how it was read
    transparent: np.ndarray | None = None  # bool (H, W) as stored, if any pixel is wholly so; those are white
    header: dict[Any, Any] = field(default_factory=dict)  # see `header_of`


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """Turns an (H, W, ...) array from the stored layout to the one that a viewer shows."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(stored[:, ::-1] if mirror else stored, turns))


def upright_box(
    box: tuple[int, int, int, int], shape: tuple[int, ...], orientation: int
) -> tuple[int, int, int, int]:
    """Where `upright` takes the left, top, right and bottom of a part of an array of this shape."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    (left, top, right, bottom), (height, width) = box, shape[:2]
    if mirror:
        left, right = width - right, width - left
    for _ in range(turns):
        left, top, right, bottom, height, width = top, width - right, bottom, width - left, width, height
    return left, top, right, bottom


def as_stored(shown: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    mirror, turns = _TO_UPRIGHT.get(orientation, (False, 0))
    turned = np.rot90(shown, -turns)
    return np.ascontiguousarray(turned[:, ::-1] if mirror else turned)


@contextmanager
def opened(source: PathLike | bytes) -> Iterator[Image.Image]:
    """Whatever goes wrong, also while the caller decodes the image, is a `BadFile`."""
    name = "The image" if isinstance(source, bytes) else source
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as given:
            file = given if given.seekable() else io.BytesIO(given.read())  # a pipe
            if kinds.is_raw(file, name):
                raise BadFile(f"{name} {IS_RAW}")
            with _open(file) as image:
                yield image
    except Image.DecompressionBombError as error:
        raise BadFile(
            f"{name} has more than {MAX_PIXELS // 10**6} million pixels, which is the limit."
        ) from error
    except UnidentifiedImageError as error:
        video = not isinstance(source, bytes) and kinds.kind_of(source) == "video"
        raise BadFile(f"{name} {IS_VIDEO if video else 'is empty, damaged or not an image.'}") from error
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        if "MAX_TEXT_" in str(error):
            raise BadFile(f"{name} has more than 64 MB of metadata, which is the limit.") from error
        raise BadFile(f"{name} cannot be read: {' '.join(str(error).split()).rstrip('.')}.") from error


def _open(file: IO[bytes]) -> Image.Image:
    if (head := kinds.first_bytes(file)).startswith(tiff.SIGNATURES):
        pages = tiff.full_pages(tiff.parsed(file))
        _check_size(pages[0].imagewidth * pages[0].imagelength * pages[0].imagedepth)
        image = tiff.decoded(pages[0], file)
        image.format = "TIFF"
        image.info["pages"] = len(pages) * pages[0].imagedepth
        return image
    file.seek(-min(file.seek(0, os.SEEK_END), 2), os.SEEK_END)
    last_bytes, image = file.read(), Image.open(file, formats=kinds.photo_formats())
    _check_size(image.width * image.height)
    if image.format == "PNG":
        image.info["bits"] = head[24]
    if image.format in ("JPEG", "MPO") and last_bytes != jpeg.END:
        try:
            image.load()  # phones put more after the marker
        except OSError:
            file.seek(0)
            return jpeg.with_end_marker(file.read())
    return image


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError


def eight_bits(image: Image.Image) -> Image.Image:
    """Scales 16-bit and floating-point grey, which Pillow's `convert` would clip."""
    deep = image.mode.startswith(("I", "F"))
    return Image.fromarray(to_eight_bits(np.asarray(image))) if deep else image


def shown_colours(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """uint8 (H, W, 3) as a viewer shows it on a white page and an ordinary screen, and the alpha if any."""
    if image.mode in ("La", "RGBa"):
        image = image.convert(image.mode.upper())
    alpha, plain = _alpha(image), eight_bits(image)
    colours = np.asarray(plain if plain.mode == "RGB" else plain.convert("RGB"))
    profile = image.info.get("nclx_profile") or {}
    if (transfer := profile.get("transfer_characteristics")) in (PQ, HLG):
        colours = tone_mapped(colours * np.uint16(257), transfer, profile["color_primaries"])
    return (colours, None) if alpha is None or alpha.min() == 255 else (over_white(colours, alpha), alpha)


def _alpha(image: Image.Image) -> np.ndarray | None:
    if not image.has_transparency_data:
        return None
    if image.format != "PNG" or image.mode not in ("L", "I;16", "RGB"):
        return np.asarray(image.convert("RGBA").getchannel("A"))
    # One colour is named as transparent. Pillow brings the pixels to 8 bits, but not that colour.
    key, bits = np.array(image.info["transparency"]), image.info["bits"]
    key = key >> 8 if bits == 16 and image.mode == "RGB" else key * max(255 // (2**bits - 1), 1)
    return np.uint8(255) * (np.atleast_3d(np.asarray(image)) != key).any(2)


def animation_frames(image: Image.Image) -> range:
    """A PNG may start with a picture for viewers that cannot animate, which the others never show."""
    return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))


def _what_is_left_out(image: Image.Image) -> str | None:
    count, parts = image.info.get("pages", 1), "pages"
    if image.format == "MPO":  # cameras put previews there too
        types = [entry["Attribute"]["MPType"] for entry in image.mpinfo[0xB002]]  # type: ignore[attr-defined]
        count, parts = sum("Thumbnail" not in each for each in types), "pictures"
    elif image.format in ("HEIF", "DCX"):
        count, parts = getattr(image, "n_frames", 1), "pictures"
    elif image.format in kinds.ANIMATED_FORMATS:
        try:
            count, parts = len(animation_frames(image)), "frames"
        except (OSError, IndexError, struct.error):  # a GIF's frames are counted by reading them
            return "Only the first frame was judged. The later ones are damaged."
    which = "main one" if image.format == "HEIF" else "first"
    return f"Only the {which} of its {count} {parts} was judged." if count > 1 else None


def remaining_orientation(image: Image.Image) -> int:
    """What is still to be applied after decoding, in which Pillow turns a TIFF by itself.

    `ImageOps.exif_transpose` is no use here: it also rewrites the EXIF, and fails on a mistyped tag.
    """
    image.load()
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def header_of(image: Image.Image) -> dict[Any, Any]:
    """Pillow's `info`, with the `format`, the EXIF as `tags`, and a JPEG's `quantization` tables."""
    known = {
        "format": image.format,
        "tags": image.getexif(),
        "quantization": getattr(image, "quantization", {}),
    }
    return image.info | known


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
        note = _what_is_left_out(image)
        if image.info.get("default_image"):
            image.seek(1)
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        orientation = tags.get(ExifTags.Base.Orientation, 1)
        fields = {name: str(tags.get(ExifTags.Base[name], "")).strip("\0 ") for name in _EXIF_FIELDS}
        done = orientation if remaining_orientation(image) != orientation else 1
        (decoded, alpha), header = shown_colours(image), header_of(image)
    transparent = None if alpha is None or alpha.all() else as_stored(alpha == 0, done)
    if transparent is not None:
        note = f"{note or ''} What lies under its transparent part was not judged.".lstrip()
    fields = {name: value for name, value in fields.items() if value}
    return Photo(as_stored(decoded, done), orientation, fields, note, transparent, header)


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
