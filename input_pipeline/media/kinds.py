"""What a file is, by its header, since endings are often wrong."""

import contextlib
import logging
import warnings
from pathlib import Path
from typing import IO, Literal

import pillow_heif
from PIL import Image, PngImagePlugin

from forensics_base.locations import PathLike
from input_pipeline.media import lazy_av as av
from input_pipeline.media import tiff
from input_pipeline.media.containers import main_stream, open_container
from input_pipeline.media.names import RAW_SUFFIXES

Kind = Literal["photo", "animation", "video", "raw"]

ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
# Pillow knows these by their headers, but has no decoder for them, or starts another program.
_NO_PHOTOS = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# Olympus, Panasonic, Fujifilm, Minolta and Sigma; then Canon's CRW, CR2 and CR3, and Phase One.
_RAW_SIGNATURES = {
    0: (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILMCCD-RAW", b"\0MRM", b"FOVb"),
    6: (b"HEAPCCDR",),
    8: (b"CR\2\0", b"crx ", b"IIII"),
}

pillow_heif.register_heif_opener()
Image.init()
# Or 1 MB of compressed metadata, which editors can leave, costs the picture. The limit on all of it stays.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow warns of damaged metadata, and of sizes under our limit. A filter around each call is not safe in
# threads, so this one stays.
warnings.filterwarnings("ignore", module=r"PIL\.")
logging.getLogger("PIL").addHandler(logging.NullHandler())


def photo_formats() -> list[str]:
    return [format for format in Image.ID if format not in _NO_PHOTOS]


def kind_of(path: PathLike) -> Kind | None:
    """`None` if no decoder knows the file, or it cannot be opened. No pixels of a photo are decoded."""
    if not Path(path).is_file():  # a pipe can be read only once, and may keep us waiting
        return None
    try:
        with open(path, "rb") as file:
            if is_raw(file, path):
                return "raw"
            kind = _picture_kind(file)
    except OSError:
        return None
    if kind == "photo" and Path(path).suffix.lower() in (".mjpeg", ".mjpg"):  # one JPEG after another
        return "video"
    return kind or ("video" if _is_video(path) else None)


def is_raw(file: IO[bytes], name: PathLike) -> bool:
    """By its header, or by its name unless the header is that of a JPEG or the like."""
    head, named = first_bytes(file), Path(name).suffix.lower() in RAW_SUFFIXES
    if head.startswith(tiff.SIGNATURES) and not named:
        with contextlib.suppress(Exception):  # damage is named when the file is decoded
            named = tiff.holds_sensor_data(tiff.parsed(file))
    elif named and not head.startswith(tiff.SIGNATURES):
        named = _picture_kind(file) is None
    signed = any(head.startswith(signatures, place) for place, signatures in _RAW_SIGNATURES.items())
    return named or (signed and (head[:2] in (b"II", b"MM", b"\0\0", b"\0M", b"FU", b"FO")))


def first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(32)


def _picture_kind(file: IO[bytes]) -> Kind | None:
    if first_bytes(file).startswith(tiff.SIGNATURES):
        return "photo"
    try:
        image = Image.open(file, formats=photo_formats())
    except Image.DecompressionBombError:
        return "photo"
    except Exception:  # Pillow's readers raise many kinds
        return None
    try:
        return (
            "animation"
            if image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)
            else "photo"
        )
    except Exception:  # a GIF that is damaged in its second frame
        return "animation"


def _is_video(path: PathLike) -> bool:
    try:
        with open_container(path, formatprobesize="65536", probesize="500000") as video:
            stream, format = main_stream(video), video.format.name
            still = format.endswith("_pipe") or format in ("image2", "tty")
            return stream is not None and stream.codec_context.width > 0 and not still
    except (av.FFmpegError, OSError):
        return False
