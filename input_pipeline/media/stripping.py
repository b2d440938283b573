"""Makes copies of JPEGs and videos that look the same but hold no metadata. Nothing is encoded again.

Each function keeps only the parts that it knows a viewer to need, so an unknown part is never copied.
"""

import mmap
import re
import struct
from collections.abc import Iterator

from PIL import ExifTags, Image

from forensics_base.errors import BadFile, is_full_disk
from forensics_base.locations import PathLike
from input_pipeline.media.containers import main_stream, open_container

JPEG_START, PNG_START = b"\xff\xd8", b"\x89PNG"
# JPEG's markers. The picture is in its frame header, tables, restart interval and scans.
PICTURE_MARKERS = frozenset({*range(0xC0, 0xD0), *range(0xDA, 0xDE)})
APP1, COMMENT = 0xE1, 0xFE
_APP0, _APP2, _APP14, _SCAN, _END = 0xE0, 0xE2, 0xEE, 0xDA, 0xD9
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # stuffed bytes and restarts belong to a scan
_ICC, _ICC_PART = b"ICC_PROFILE\0", 65000
_ICC_COLOUR_TAGS = re.compile(rb"[rgb]XYZ|[rgbk]TRC|[wb][tk]pt|chad|cicp|A2B[012]|B2A[012]")
# H.264's units: slices, parameter sets and delimiters. Text is in SEI units and in unspecified ones.
_PICTURE_UNITS = frozenset({1, 2, 3, 4, 5, 7, 8, 9, 10, 11})
_LONGEST_HIDDEN = 0.2  # seconds; phones hide a few frames of a video that nobody trimmed


def mapped(path: PathLike) -> mmap.mmap:
    """Returns a file's bytes without reading them all, for use in a `with` statement."""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def png_chunks(content: mmap.mmap) -> Iterator[tuple[bytes, int, int]]:
    """Yields the name of each chunk of a PNG, and the start and end of its data."""
    end = 8
    while end + 12 <= len(content):
        start, end = end, end + 12 + int.from_bytes(content[end : end + 4])
        yield content[start + 4 : start + 8], start + 8, end - 4


def jpeg_segments(content: bytes | mmap.mmap) -> Iterator[tuple[int, int, int]]:
    """Yields the marker, start and end of each segment of a JPEG's first picture, scan data included."""
    end = 2
    while (found := _MARKER.search(content, end)) and found[0][1] != _END:
        marker, start = found[0][1], found.start()
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if marker == _SCAN:
            following = _MARKER.search(content, end)
            end = following.start() if following else len(content)
        yield marker, start, end


def strip_jpeg(content: bytes, orientation: int) -> bytes:
    """Returns a JPEG's first picture with only its colour space and this orientation. Raises `BadFile`."""
    head, picture, profile_parts = [], [], []
    for marker, start, end in jpeg_segments(content):
        body = content[start + 4 : end]
        if marker in PICTURE_MARKERS:
            picture.append(content[start:end])
        elif marker == _APP0 and body.startswith(b"JFIF\0"):  # it says YCbCr, and may hold a thumbnail
            head.append(_segment(marker, body[:12] + b"\0\0"))
        elif marker == _APP14 and body.startswith(b"Adobe"):  # it names the colour transform
            head.append(_segment(marker, body[:12]))
        elif marker == _APP2 and body.startswith(_ICC):
            profile_parts.append(body[len(_ICC) :])
    if not content.startswith(JPEG_START) or not picture:
        raise BadFile("The file is no JPEG.")
    if orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(orientation)
        head.append(_segment(APP1, exif.tobytes()))
    profile = _strip_profile(b"".join(part[2:] for part in sorted(profile_parts)))
    starts = range(0, len(profile), _ICC_PART)
    for number, start in enumerate(starts, 1):
        head.append(_segment(_APP2, _ICC + bytes([number, len(starts)]) + profile[start : start + _ICC_PART]))
    return b"".join([JPEG_START, *head, *picture, b"\xff\xd9"])


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _strip_profile(profile: bytes) -> bytes:
    """Returns an ICC profile with only its colour tables. Its texts may name a screen and its owner."""
    count = int.from_bytes(profile[128:132])
    if profile[36:40] != b"acsp" or len(profile) < 132 + 12 * count:
        return b""
    entries = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
    tags = {name: (start, size) for name, start, size in entries if _ICC_COLOUR_TAGS.fullmatch(name)}
    table, data, places = b"", b"", {}
    for name, (start, size) in tags.items():
        if (start, size) not in places:  # tags may share their data
            places[start, size] = 132 + 12 * len(tags) + len(data)
            data += profile[start : start + size] + bytes(-size % 4)
        if start + size > len(profile) or len(data) > 255 * (_ICC_PART - 4):
            return b""
        table += struct.pack(">4sII", name, places[start, size], size)
    # The header keeps its version, colour spaces, intent and white, and loses its date, device and maker.
    header = bytes(4) + profile[8:24] + bytes(12) + b"acsp" + bytes(24) + profile[64:80] + bytes(48)
    body = header + len(tags).to_bytes(4) + table + data
    return (len(body) + 4).to_bytes(4) + body


def strip_video(source: PathLike, target: PathLike) -> None:
    """Copies an MP4's H.264 picture, its rotation and its sound to a new MP4. Raises `BadFile`.

    A video that was trimmed without encoding it again is refused, since it still holds what was cut.
    """
    import av

    try:
        with (
            open_container(source) as video,
            open(target, "wb") as file,
            av.open(file, "w", "mp4", options={"fflags": "+bitexact"}) as copy,
        ):
            picture = main_stream(video)
            header = picture.codec_context.extradata if picture else None
            if not picture or picture.codec_context.name != "h264" or not header or header[0] != 1:
                raise BadFile(f"{source} is not H.264 as an MP4 stores it.")
            sounds = [stream for stream in video.streams.audio if stream.codec_context]
            sounds.sort(key=lambda stream: not stream.disposition & av.stream.Disposition.default)
            streams = [picture, *sounds[:1]]
            copies = {stream.index: copy.add_stream_from_template(stream) for stream in streams}
            hidden = 0.0
            for packet in video.demux(streams):
                if packet.dts is None:  # the demuxer ends each stream with an empty packet
                    continue
                content = bytes(packet)
                if packet.stream.type == "video":
                    content = _strip_units(content, width=1 + header[4] % 4)
                    if packet.is_discard:
                        hidden += float((packet.duration or 0) * packet.time_base)
                    if hidden > _LONGEST_HIDDEN:
                        raise BadFile(f"{source} holds frames that were trimmed away.")
                clean = av.Packet(content)
                clean.stream = copies[packet.stream.index]
                for name in "time_base", "pts", "dts", "duration", "is_keyframe":
                    setattr(clean, name, getattr(packet, name))
                copy.mux(clean)
    except (av.FFmpegError, ValueError) as error:
        if is_full_disk(error):
            raise
        raise BadFile(f"{source} cannot be copied without its metadata.") from error


def _strip_units(sample: bytes, width: int) -> bytes:
    """Returns an H.264 sample without its SEI messages. Each unit follows its length, of `width` bytes."""
    kept, start = [], 0
    while start + width < len(sample):
        end = start + width + int.from_bytes(sample[start : start + width])
        unit = sample[start + width : end]
        recovery_point = unit.startswith(b"\6\6") and len(unit) <= 8  # players need it to seek
        if recovery_point or (unit and unit[0] % 32 in _PICTURE_UNITS):
            kept.append(sample[start:end])
        start = end
    return b"".join(kept)
