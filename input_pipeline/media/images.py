"""Tells what a file is by its header, and decodes photos as a viewer shows them."""

import contextlib
import io
import logging
import os
import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from input_pipeline.media import IMAGE_SUFFIXES, IS_RAW, IS_VIDEO, RAW_SUFFIXES, VIDEO_SUFFIXES, tiff
from input_pipeline.media.containers import is_video
from input_pipeline.media.pixels import HLG, PQ, as_stored, over_white, to_eight_bits, tone_mapped, upright

InMemory = np.ndarray | Image.Image  # uint8 (H, W, 3) in RGB, or Pillow's image in any mode
Picture = PathLike | InMemory
Kind = Literal["photo", "animation", "video", "raw"]

MAX_PIXELS = 150_000_000
HAS_TOO_MANY_PIXELS = f"has more than {MAX_PIXELS // 10**6} million pixels, which is the limit."
_EXIF_FIELDS = ("Make", "Model", "LensModel", "Software", "DateTimeOriginal", "DateTime")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
# Pillow knows these by their headers, but has no decoder for them, or starts another program.
_NO_PHOTOS = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# The keys are offsets. At 0 are Olympus, Panasonic, Fujifilm, Minolta and Sigma, then Canon and Phase One.
_RAW_SIGNATURES = {
    0: (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILMCCD-RAW", b"\0MRM", b"FOVb"),
    6: (b"HEAPCCDR",),
    8: (b"CR\2\0", b"crx ", b"IIII"),
}
_JPEG_END = b"\xff\xd9"
_NOISE = bytes(range(0xB7, 0, -7))  # It starts differently from the zeros that libjpeg makes up.
# Noise follows each restart marker too, because libjpeg skips bare noise if the file was cut at a restart.
_FILLING = _NOISE + b"".join(bytes([0xFF, marker]) + _NOISE for marker in range(0xD0, 0xD8))

pillow_heif.register_heif_opener()
Image.init()
_PHOTO_FORMATS = [format for format in Image.ID if format not in _NO_PHOTOS]
# Pillow would refuse a picture with 1 MB of compressed text, which editors can leave. The total limit stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow warns of damaged metadata, and of sizes under our limit. A filter around each call is not safe in
# threads, so this one stays.
warnings.filterwarnings("ignore", module=r"PIL\.")
logging.getLogger("PIL").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Photo:
    """A decoded still picture, with what its file says of it."""

    pixels: np.ndarray  # uint8 (H, W, 3) as stored, which is where the JPEG grid and the Bayer pattern are
    orientation: int
    exif: dict[str, str]  # camera, software and date fields
    note: str | None = None  # what the user should know of how it was read
    transparent: np.ndarray | None = None  # bool (H, W) as stored; these pixels are white in `pixels`
    header: dict[Any, Any] = field(default_factory=dict)  # see `header_of`


def kind_of(path: PathLike) -> Kind | None:
    """Returns what a file is by its header, or `None` if no decoder knows it. No pixels are decoded."""
    if not Path(path).is_file():  # a pipe can be read only once, and may keep us waiting
        return None
    try:
        with open(path, "rb") as file:
            if _is_raw(file, path):
                return "raw"
            kind = _picture_kind(file)
    except OSError:
        return None
    if kind == "photo" and Path(path).suffix.lower() in (".mjpeg", ".mjpg"):  # one JPEG after another
        return "video"
    return kind or ("video" if is_video(path) else None)


def _is_raw(file: IO[bytes], name: PathLike) -> bool:
    """Recognises a camera's raw file by its header, or by its name if no decoder knows the header."""
    head, named = _first_bytes(file), Path(name).suffix.lower() in RAW_SUFFIXES
    if head.startswith(tiff.SIGNATURES) and not named:
        with contextlib.suppress(Exception):  # damage is named when the file is decoded
            named = tiff.holds_sensor_data(tiff.parsed(file))
    elif named and not head.startswith(tiff.SIGNATURES):
        named = _picture_kind(file) is None
    signed = any(head.startswith(signatures, place) for place, signatures in _RAW_SIGNATURES.items())
    return named or (signed and (head[:2] in (b"II", b"MM", b"\0\0", b"\0M", b"FU", b"FO")))


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(32)


def _picture_kind(file: IO[bytes]) -> Kind | None:
    if _first_bytes(file).startswith(tiff.SIGNATURES):
        return "photo"
    try:
        image = Image.open(file, formats=_PHOTO_FORMATS)
    except Image.DecompressionBombError:
        return "photo"
    except Exception:  # Pillow's readers raise many kinds of error.
        return None
    try:
        animated = image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)
    except Exception:  # a GIF that is damaged in its second frame
        animated = True
    return "animation" if animated else "photo"


def is_photo(path: PathLike) -> bool:
    """Returns whether a file is a still picture: by its header, or by its ending if no decoder knows it."""
    if kind := kind_of(path):
        return kind in ("photo", "raw")
    return Path(path).suffix.lower() in IMAGE_SUFFIXES - VIDEO_SUFFIXES


@contextlib.contextmanager
def opened(source: PathLike | bytes | Image.Image) -> Iterator[Image.Image]:
    """Opens an image. Whatever goes wrong, also while the caller decodes it, raises `BadFile`."""
    name = "The image" if isinstance(source, bytes | Image.Image) else source
    try:
        if isinstance(source, Image.Image):
            yield _users_image(source)
            return
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as given:
            file = given if given.seekable() else io.BytesIO(given.read())  # a pipe
            if _is_raw(file, name):
                raise BadFile(f"{name} {IS_RAW}")
            with _open(file) as image:
                yield image
    except Image.DecompressionBombError as error:
        raise BadFile(f"{name} {HAS_TOO_MANY_PIXELS}") from error
    except UnidentifiedImageError as error:
        video = not isinstance(source, bytes | Image.Image) and kind_of(source) == "video"
        raise BadFile(f"{name} {IS_VIDEO if video else 'is empty, damaged or not an image.'}") from error
    except (BadFile, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds of error.
        if "MAX_TEXT_" in str(error):
            raise BadFile(f"{name} has more than 64 MB of metadata, which is the limit.") from error
        why = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        raise BadFile(f"{name} cannot be read: {why}.") from error


def _open(file: IO[bytes]) -> Image.Image:
    if (head := _first_bytes(file)).startswith(tiff.SIGNATURES):
        pages = tiff.full_pages(tiff.parsed(file))
        _check_size(pages[0].imagewidth * pages[0].imagelength * pages[0].imagedepth)
        image = tiff.decoded(pages[0], file)
        image.format = "TIFF"
        image.info["pages"] = len(pages) * pages[0].imagedepth
        return image
    file.seek(-min(file.seek(0, os.SEEK_END), 2), os.SEEK_END)
    last_bytes = file.read()
    image = Image.open(file, formats=_PHOTO_FORMATS)
    _check_size(image.width * image.height)
    if image.format == "PNG":
        image.info["bits"] = head[24]
    if image.format in ("JPEG", "MPO") and last_bytes != _JPEG_END:
        try:
            image.load()  # The JPEG may be whole, since phones append data after its end marker.
        except OSError:
            file.seek(0)
            return _with_end_marker(file.read())
    return image


def _users_image(image: Image.Image) -> Image.Image:
    """Returns a copy of the frame that an image is at, so that reading it changes nothing of the user's."""
    _check_size(image.width * image.height)
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    if image.format == "TIFF" and getattr(image, "tile", None) and not image.tell():  # It is not yet decoded.
        return _open(image.fp)  # type: ignore[attr-defined]  # Pillow misreads several kinds of TIFF.
    # Pillow's own conversions to these modes keep levels of 0 to 255, where a file has 16 bits or 0 to 1.
    in_levels = image.mode in ("I", "F") and (x := np.asarray(image)).min() >= 0 and 1 < x.max() <= 255
    copy = image.convert("L") if in_levels else image.copy()
    copy.info.pop("default_image", None)
    # The user may have set the orientation in memory, and a copy would lose that.
    copy.getexif()[ExifTags.Base.Orientation] = remaining_orientation(image)
    return copy


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError


def _with_end_marker(content: bytes) -> Image.Image:
    """Opens a JPEG that lacks its end marker. Raises `ValueError` if more than that is missing.

    Given the marker, libjpeg makes up whatever is missing. Nothing is missing if every scan has begun, and
    if it makes no difference what stands before the marker.
    """
    content = content.rstrip(b"\xff")
    image = Image.open(file := io.BytesIO(content + _JPEG_END))
    scans = content[content.rfind(b"\xff\xda", 0, file.tell()) :]
    unfinished = image.info.get("progressive") and _finished_coefficients(scans) < 64 * len(image.getbands())
    if unfinished or image.tobytes() != Image.open(io.BytesIO(content + _FILLING + _JPEG_END)).tobytes():
        raise ValueError("it is truncated")
    return image


def _finished_coefficients(scans: bytes) -> int:
    """Counts the coefficients, over all components, whose last bit a progressive JPEG's scans hold."""
    count = 0
    for scan in re.finditer(rb"\xff\xda\0.([\1-\4])", scans, re.DOTALL):
        components = scan[1][0]
        first, last, bits = scans[scan.end() + 2 * components :][:3].ljust(3, b"\1")
        count += components * (last - first + 1) * (bits % 16 == 0)
    return count


def eight_bits(image: Image.Image) -> Image.Image:
    """Scales 16-bit and floating-point grey, which Pillow's `convert` would clip."""
    deep = image.mode.startswith(("I", "F"))
    return Image.fromarray(to_eight_bits(np.asarray(image))) if deep else image


def shown_colours(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns uint8 (H, W, 3) as a viewer shows it on a white page, and the alpha if there is any."""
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
    """Returns an animation's frame indices, without the still that a PNG may hold for old viewers."""
    return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))


def _what_is_left_out(image: Image.Image) -> str | None:
    """Returns a note if the file has more pages, pictures or frames than the one that is judged."""
    count, parts = image.info.get("pages", 1), "pages"
    if image.format == "MPO":  # cameras put previews there too
        types = [entry["Attribute"]["MPType"] for entry in image.mpinfo[0xB002]]  # type: ignore[attr-defined]
        count, parts = sum("Thumbnail" not in each for each in types), "pictures"
    elif image.format in ("HEIF", "DCX"):
        count, parts = getattr(image, "n_frames", 1), "pictures"
    elif image.format in _ANIMATED_FORMATS:
        try:
            count, parts = len(animation_frames(image)), "frames"
        except (OSError, IndexError, struct.error):  # a GIF's frames are counted by reading them
            return "Only the first frame was judged. The later ones are damaged."
    which = "main one" if image.format == "HEIF" else "first"
    return f"Only the {which} of its {count} {parts} was judged." if count > 1 else None


def remaining_orientation(image: Image.Image) -> int:
    """Decodes an image, and returns the orientation still to be applied. Pillow turns a TIFF by itself.

    `ImageOps.exif_transpose` is no use here: it also rewrites the EXIF, and fails on a mistyped tag.
    """
    image.load()
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def header_of(image: Image.Image) -> dict[Any, Any]:
    """Returns Pillow's `info`, with the `format`, the EXIF as `tags`, and a JPEG's `quantization`."""
    tables = getattr(image, "quantization", {})
    return image.info | {"format": image.format, "tags": image.getexif(), "quantization": tables}


def read_photo(source: Picture | bytes) -> Photo:
    """Decodes a file or a file's bytes, or takes a picture in memory. Raises `BadFile`."""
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
        # Pillow turns some files while it decodes them, which must be undone.
        done = orientation if remaining_orientation(image) != orientation else 1
        decoded, alpha = shown_colours(image)
        header = header_of(image)
    transparent = None if alpha is None or alpha.all() else as_stored(alpha == 0, done)
    if transparent is not None:
        note = f"{note or ''} What lies under its transparent part was not judged.".lstrip()
    fields = {name: value for name, value in fields.items() if value}
    return Photo(as_stored(decoded, done), orientation, fields, note, transparent, header)


def read_upright(source: Picture | bytes) -> np.ndarray:
    """Returns a picture as a viewer shows it, as uint8 (H, W, 3)."""
    photo = read_photo(source)
    return upright(photo.pixels, photo.orientation)


def upright_size(source: PathLike | bytes) -> tuple[int, int]:
    """Returns the width and height that a viewer shows. A damaged file raises `BadFile`."""
    with opened(source) as image:
        return (image.height, image.width) if remaining_orientation(image) in (5, 6, 7, 8) else image.size


def encode(pixels: np.ndarray, format: str, **options: object) -> bytes:
    """Returns the bytes of a uint8 or bool picture saved as `format`, with Pillow's options for it."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def palette_png(numbers: np.ndarray, palette: np.ndarray) -> bytes:
    """Returns a PNG of uint8 (H, W) numbers of RGBA colours. It is far quicker to make than one of RGBA."""
    image, buffer = Image.fromarray(numbers), io.BytesIO()
    image.putpalette(palette.tobytes(), "RGBA")
    image.save(buffer, "PNG")
    return buffer.getvalue()
