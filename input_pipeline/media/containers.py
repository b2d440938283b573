"""Opens video containers, chooses the stream to show, and tells whether a file is whole.

PyAV is imported inside the functions that use it, so that a command on photos does not wait for it.
"""

from __future__ import annotations

import errno
import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from forensics_base.locations import PathLike
from input_pipeline.media import VIDEO_SUFFIXES

if TYPE_CHECKING:
    import av

_PACKED = "it has pictures packed inside, as a ZIP or a PDF has. Take them out first"
# FFmpeg makes videos of text, and takes a short note that begins with "I" for karaoke.
_TEXT_FORMATS = ("tty", "cdg", "bin", "xbin", "adf", "idf")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = 0x8538067
_LONGEST_OGG_PAGE = 65307


@contextmanager
def open_container(path: PathLike, **options: str) -> Iterator[av.container.InputContainer]:
    """Opens a video file with FFmpeg's `options`. It never opens another file or an address."""
    import av

    with open(path, "rb") as file:
        if not (named := Path(path).suffix.lower() in VIDEO_SUFFIXES):
            # FFmpeg would go by the ending, and take `.txt` for a video of its text.
            cast(io.FileIO, file.raw).name = ""
        # PyAV 18, the last for Python 3.11, needs this for a title that is not UTF-8. Later ones refuse it.
        lenient: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
        # No protocol is allowed, so a playlist under a video's name reaches no other file or host.
        with av.open(file, "r", options={"protocol_whitelist": "none", **options}, **lenient) as video:
            if video.format.name == "mjpeg" and not named:  # FFmpeg finds JPEGs inside any file
                raise av.InvalidDataError(errno.EINVAL, _PACKED)
            if video.format.name in _TEXT_FORMATS:
                raise av.InvalidDataError(errno.EINVAL, "it looks like text")
            yield video


def main_stream(video: av.container.InputContainer) -> av.VideoStream | None:
    """Returns the stream that a player shows. It prefers moving and default ones, and skips cover art."""
    from av.stream import Disposition

    art = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [s for s in video.streams.video if s.codec_context is not None and not s.disposition & art]
    return min(streams, key=lambda s: (s.frames == 1, not s.disposition & Disposition.default), default=None)


def is_video(path: PathLike) -> bool:
    """Returns whether FFmpeg finds a moving picture near the start of a file."""
    import av

    try:
        with open_container(path, formatprobesize="65536", probesize="500000") as video:
            stream = main_stream(video)
            still = video.format.name.endswith("_pipe") or video.format.name == "image2"
            return stream is not None and stream.codec_context.width > 0 and not still
    except (av.FFmpegError, OSError):
        return False


def plays_in_browsers(path: PathLike) -> bool:
    """Returns whether every browser plays a file as it is, with a clock that starts at zero."""
    import av

    try:
        with open_container(path) as video:
            (stream,) = video.streams.video
            codec = stream.codec_context
            start = (stream.start_time or 0) * (stream.time_base or 0)
            plain = codec is not None and codec.name == "h264" and codec.pix_fmt in ("yuv420p", "yuvj420p")
            return plain and "mp4" in video.format.name and start < 0.1
    except (av.FFmpegError, OSError, ValueError):  # Reading the file will report the fault.
        return False


def promised_seconds(stream: av.VideoStream) -> float:
    """Returns the length that a stream's header states, or 0. The whole file's may include longer sound."""
    tick, format = stream.time_base or 0, stream.container.format.name
    if format == "avi":  # FFmpeg shortens the duration of a cut file to fit
        return float(stream.frames * tick)
    seconds, tag = float((stream.duration or 0) * tick), stream.metadata.get("DURATION", "")
    if not seconds and tag.replace(":", "").replace(".", "", 1).isdecimal():  # Matroska
        seconds = sum(float(part) * 60**i for i, part in enumerate(tag.split(":")[::-1]))
    start = float((stream.start_time or 0) * tick)
    # Some muxers count from zero, however late the clock starts.
    return seconds - start if 0 < start < seconds and not stream.frames else seconds


def is_cut(path: PathLike, format: str) -> bool:
    """Returns whether a file ends before its own structure does. `format` is FFmpeg's name for it."""
    with open(path, "rb") as file:
        head, size = file.read(4096), file.seek(0, os.SEEK_END)
        file.seek(max(size - _LONGEST_OGG_PAGE, 0))
        tail = file.read()
        match format.split(",")[0]:
            case "avi" | "mov" as kind:
                return _last_box_end(file, size, riff=kind == "avi") > size
            case "matroska":
                return _last_element_end(file, size) > size
            case "asf":
                properties = head.partition(_ASF_PROPERTIES)[2]
                return int.from_bytes(properties[24:32], "little") > size
            case "flv":  # each tag is followed by its length
                file.seek(max(size - 4 - (length := int.from_bytes(tail[-4:])), 0))
                return int.from_bytes(file.read(4)[1:]) + 11 != length
            case "mpegts":  # packets of 188 bytes, to which some recorders add 4 or 16
                steps = ((188, 188), (188, 192), (204, 204))
                return not any(set(tail[-last::-step][:8]) == {0x47} for last, step in steps)
            case "mpeg":  # each packet starts with its length
                packets = re.finditer(rb"\0\0\x01[\xbd-\xef](..)", tail, re.DOTALL)
                return any(last.end() + int.from_bytes(last[1]) > len(tail) for last in list(packets)[-1:])
            case "ogg":  # the last page is marked
                page = tail[tail.rfind(b"OggS\0") :].ljust(27, b"\0")
                return not page[5] & 4 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
            case "gif":
                return b"\0;" not in tail.rstrip(b"\0\r\n")[-2:]
    return False


def _last_box_end(file: IO[bytes], size: int, riff: bool) -> int:
    """Returns where an MP4's or AVI's last box ends. What cameras append after the boxes is passed over."""
    place = 0
    while place + 16 <= size:
        file.seek(place)
        header = file.read(16)
        name, length = struct.unpack("<4sI", header[:8]) if riff else struct.unpack(">I4s", header[:8])[::-1]
        if riff:  # A streamed file has all ones as its length.
            length = 0 if name != b"RIFF" or length == 2**32 - 1 else length + 8
        elif length == 1:
            length = int.from_bytes(header[8:])
        if length < 8 or (place + length > size and name not in (b"RIFF", b"mdat", b"moof", b"moov")):
            break
        place += length
    return place


def _last_element_end(file: IO[bytes], size: int) -> int:
    """Returns where the last Matroska element ends. One of unknown length (live video) is entered."""
    place = 0
    while place < size:
        file.seek(place)
        name, _ = _ebml_number(file)
        length, width = _ebml_number(file)
        if not name:  # padding
            break
        known = length != 2 ** (7 * width) - 1
        place = file.tell() + (length if known else 0)
        if name == _MATROSKA_SEGMENT and known:
            break
    return place


def _ebml_number(file: IO[bytes]) -> tuple[int, int]:
    """Reads a Matroska number, and returns its value and its width in bytes."""
    first = file.read(1)
    width = 9 - int.from_bytes(first).bit_length()
    return int.from_bytes(first + file.read(width - 1)) % 2 ** (7 * width), width


def is_cut_mp4(path: PathLike) -> bool:
    """Returns whether a file is a cut MP4. FFmpeg cannot open one whose index was to come last."""
    with open(path, "rb") as file:
        return file.read(8)[4:] == b"ftyp" and is_cut(path, "mov")
