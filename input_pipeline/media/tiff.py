"""Decodes TIFFs, including those that Pillow garbles: planar, signed, 32-bit and floating-point ones."""

import logging
from typing import IO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, SAMPLEFORMAT

from input_pipeline.media.pixels import to_eight_bits

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DNG_VERSION = 50706
_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
}
_ALPHAS: dict[int, str] = {EXTRASAMPLE.ASSOCALPHA: "a", EXTRASAMPLE.UNASSALPHA: "A"}
_NUMBERS: dict[int, str] = {
    SAMPLEFORMAT.UINT: "",
    SAMPLEFORMAT.INT: " signed",
    SAMPLEFORMAT.IEEEFP: " floating-point",
}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # It would log every odd tag.


def parsed(file: IO[bytes]) -> tifffile.TiffFile:
    """Parses a TIFF's structure, without decoding its pixels."""
    return tifffile.TiffFile(file, name="image.tif", offset=0)


def holds_sensor_data(tiff: tifffile.TiffFile) -> bool:
    """Returns whether a TIFF is a camera's raw file, whose first page is usually a thumbnail."""
    first = tiff.pages.first
    pages = (page.keyframe for page in (*tiff.pages[:8], *(first.pages or ())))
    return _DNG_VERSION in first.tags or any(
        page and page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) for page in pages
    )


def full_pages(tiff: tifffile.TiffFile) -> list[tifffile.TiffPage]:
    """Returns the pages other than thumbnails and masks. Raises `ValueError` if the first is not whole."""
    pages = [page for each in tiff.pages if not (page := each.aspage()).subfiletype & 0b101]
    if not pages and tiff.pages and not tiff.pages.first.subifds:  # some scanners mark their only page so
        pages = [tiff.pages.first]
    if not pages:
        raise ValueError(
            "it shows only a thumbnail, as a camera's raw file does" if tiff.pages else "it is truncated"
        )
    compressed = pages[0].compression != COMPRESSION.NONE  # Uncompressed pages often misstate their size.
    ends = np.add(pages[0].dataoffsets, pages[0].databytecounts)
    if compressed and ends.max() > tiff.filehandle.size:  # libtiff would say so on standard error
        raise ValueError("it is truncated")
    return pages


def decoded(page: tifffile.TiffPage, file: IO[bytes]) -> Image.Image:
    """Decodes a page, or raises `ValueError`. Grey keeps its depth, since it may be a class map."""
    if _suits_pillow(page):
        return _by_pillow(page, file)
    mode = _MODES.get(page.photometric)
    if mode is None or _extras(page) < 0 or page.dtype is None or page.dtype.kind not in "uif":
        raise ValueError(_unsupported(page))
    samples, orientation = _samples(page, file)
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    alpha = _ALPHAS.get(extra, "") if _extras(page) else ""
    samples = _full_range(samples[..., : Image.getmodebands(mode) + len(alpha)], page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
        samples[..., 0] = (samples[..., 1] if alpha == "a" else white) - samples[..., 0]
    image = Image.fromarray(samples[..., 0]) if mode + alpha == "L" else _joined(samples, mode, alpha)
    texts = {tag.code: tag.value for tag in page.tags if isinstance(tag.value, str)}
    image.getexif().update(texts | {ExifTags.Base.Orientation: orientation})
    return image


def _joined(samples: np.ndarray, mode: str, alpha: str) -> Image.Image:
    """Joins samples into an RGB or RGBA image. `alpha` is "a" if the colours were multiplied by it."""
    if alpha == "a":
        multiplied, opacity = samples[..., :-1], samples[..., -1:]
        shares = np.divide(multiplied, opacity, out=np.zeros(multiplied.shape, "f"), where=opacity > 0)
        colours = to_eight_bits(shares.clip(0, 1))
    else:
        colours = to_eight_bits(samples[..., : Image.getmodebands(mode)])
    image = Image.frombytes(mode, samples.shape[1::-1], colours.tobytes()).convert("RGB")
    if alpha:
        image.putalpha(Image.fromarray(to_eight_bits(samples[..., -1])))
    return image


def _extras(page: tifffile.TiffPage) -> int:
    return page.samplesperpixel - Image.getmodebands(_MODES.get(page.photometric, "L"))


def _suits_pillow(page: tifffile.TiffPage) -> bool:
    """Returns whether Pillow gives this page's right pixels, if it gives any."""
    if page.sampleformat != SAMPLEFORMAT.UINT or page.bitspersample not in (1, 2, 4, 8, 16):
        return False
    compressed = page.compression != COMPRESSION.NONE  # then it leaves the work to libtiff
    if page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1:
        return _MODES.get(page.photometric, "L") != "L" and compressed and not _suits_tifffile(page)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return page.bitspersample <= 8 and not _extras(page)
    if page.photometric == PHOTOMETRIC.YCBCR:
        return compressed
    rgba = page.photometric == PHOTOMETRIC.RGB and _extras(page) == 1
    return rgba or not _extras(page) or not _suits_tifffile(page)


def _suits_tifffile(page: tifffile.TiffPage) -> bool:
    """Returns whether tifffile decodes this page without `imagecodecs`, which is no dependency of ours."""
    plain = (COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.PACKBITS)
    return (
        page.compression in (*plain, COMPRESSION.LZMA)
        and page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
        and page.bitspersample in (8, 16, 32, 64)
        and page.photometric in _MODES
        and not page.is_subsampled
    )


def _by_pillow(page: tifffile.TiffPage, file: IO[bytes]) -> Image.Image:
    try:
        image = Image.open(file, formats=["TIFF"])
        image.seek(page.index)
    except (Image.UnidentifiedImageError, SyntaxError, KeyError) as error:
        raise ValueError(_unsupported(page)) from error
    return image


def _samples(page: tifffile.TiffPage, file: IO[bytes]) -> tuple[np.ndarray, int]:
    """Returns (H, W, samples) as the file has them, and the orientation that is still to be applied."""
    if _suits_tifffile(page):
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples in a plane)
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        return samples, int(page.tags.valueof(ExifTags.Base.Orientation, 1))
    # Pillow reads grey of over 8 bits rightly, except that it swaps big-endian bytes twice.
    if page.samplesperpixel > 1 or page.bitspersample <= 8 or page.parent.byteorder == ">":
        raise ValueError(_unsupported(page))
    return np.asarray(_by_pillow(page, file)).astype(page.dtype)[..., None], 1


def _full_range(samples: np.ndarray, bits: int) -> np.ndarray:
    """Returns samples as float32, or as uint8 or uint16 whose highest value is white."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    low, high, signed = int(samples.min()), int(samples.max()), samples.dtype.kind == "i"
    if not signed and bits in (8, 16):
        return samples
    for dtype in np.uint8, np.uint16:  # programs put 8 or 16 bits into a wider type, unscaled
        if 0 <= low <= high <= np.iinfo(dtype).max and bits >= 2 * np.iinfo(dtype).bits:
            return samples.astype(dtype)
    if signed or (bits > 16 and high < 2 ** (bits - 4)):
        kind = f"signed {bits}-bit" if signed else f"{bits}-bit"
        raise ValueError(f"its {kind} values run from {low} to {high}, which does not say what white is")
    return (samples * np.float32(65535 / (2**bits - 1))).round().astype(np.uint16)


def _unsupported(page: tifffile.TiffPage) -> str:
    photometric, compression = (getattr(tag, "name", tag) for tag in (page.photometric, page.compression))
    kind = "planar TIFF" if page.planarconfig == PLANARCONFIG.SEPARATE else "TIFF"
    return (
        f"it is a {kind} with {page.samplesperpixel} "
        f"× {page.bitspersample}-bit{_NUMBERS.get(page.sampleformat, ' complex')} samples ({photometric}, "
        f"compression {compression}), which is not supported. Save it as PNG"
    )
