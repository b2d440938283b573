"""JPEG files that end without their end marker, as some cameras and uploads leave them."""

import io
import re

from PIL import Image

END = b"\xff\xd9"
_NOISE = bytes(range(0xB7, 0, -7))  # it starts unlike the zeros that libjpeg makes up
# After each restart marker too, since a file that was cut at one would pass over bare noise.
_FILLING = _NOISE + b"".join(bytes([0xFF, marker]) + _NOISE for marker in range(0xD0, 0xD8))


def with_end_marker(content: bytes) -> Image.Image:
    """Raises `ValueError` if more than the marker is missing.

    Given the marker, libjpeg makes up whatever is missing. Nothing is if every scan has begun, and if it
    makes no difference what stands before the marker.
    """
    content = content.rstrip(b"\xff")
    image = Image.open(file := io.BytesIO(content + END))
    scans = content[content.rfind(b"\xff\xda", 0, file.tell()) :]
    unfinished = image.info.get("progressive") and _finished_coefficients(scans) < 64 * len(image.getbands())
    if unfinished or image.tobytes() != Image.open(io.BytesIO(content + _FILLING + END)).tobytes():
        raise ValueError("it is truncated")
    return image


def _finished_coefficients(scans: bytes) -> int:
    """For how many of all components' coefficients a progressive file has a scan with the last bit."""
    count = 0
    for scan in re.finditer(rb"\xff\xda\0.([\1-\4])", scans, re.DOTALL):
        components = scan[1][0]
        first, last, bits = scans[scan.end() + 2 * components :][:3].ljust(3, b"\1")
        count += components * (last - first + 1) * (bits % 16 == 0)
    return count
