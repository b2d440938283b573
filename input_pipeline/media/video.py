"""The one video reader, and a writer. Frames are upright uint8 (H, W, 3), and times are in seconds."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from input_pipeline.errors import BadFile
from input_pipeline.media.files import IMAGE_SUFFIXES, PathLike
from input_pipeline.media.images import Picture, read_upright
from input_pipeline.media.resizing import resize

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".ts"}
    | {".webm", ".wmv"}
)
SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
MAX_FRAME_PIXELS = 8192 * 4352
MAX_HOURS = 6
_CLOCK = Fraction(1, 90000)
# PyAV 18, the last for Python 3.11, needs this for a title that is not UTF-8. Later ones refuse it.
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}

Frame = tuple[float, np.ndarray]


def is_photo(path: PathLike) -> bool:
    return Path(path).suffix.lower() in IMAGE_SUFFIXES - VIDEO_SUFFIXES


class Frames:
    """Streams a video, or a photo as one frame. Iterating raises `BadFile` if no frame can be read."""

    def __init__(self, path: Picture, rate: float | None = None) -> None:
        """With a `rate`, only the first frame of each 1/rate seconds is given."""
        self._path, self._rate = path, rate
        self.seconds = 0.0  # the time of the last frame that was decoded
        self.fault: str | None = None  # set at the end, if the video is damaged or cut short

    def __str__(self) -> str:
        return "The picture" if isinstance(self._path, np.ndarray) else str(self._path)

    def __iter__(self) -> Iterator[Frame]:
        if isinstance(self._path, np.ndarray) or is_photo(self._path):
            yield 0.0, read_upright(self._path)
            return
        count = 0
        try:
            # No protocol is allowed, so a playlist under a video's name reaches no other file or host.
            with (
                open(self._path, "rb") as file,
                av.open(file, "r", options={"protocol_whitelist": "none"}, **_ANY_TITLE) as video,
            ):
                for frame in self._decode(video):
                    count += 1
                    yield frame
        except (av.FFmpegError, OSError) as error:
            self.fault = f"{self._path} is damaged, and was read up to {self.seconds:.1f} s."
            if not count:
                raise BadFile(f"{self._path} is empty, damaged or not a video: {error.strerror}.") from error
        if not count:
            raise BadFile(f"{self._path} holds no video frames that can be decoded.")

    def _decode(self, video: av.container.InputContainer) -> Iterator[Frame]:
        if not video.streams.video or video.streams.video[0].codec_context is None:
            return
        stream = video.streams.video[0]
        if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
            raise BadFile(f"{self._path} has frames larger than 8K, which is the limit.")
        too_long = f"{self._path} is longer than {MAX_HOURS} hours, which is the limit. Cut it into parts."
        if _promised_seconds(stream) > MAX_HOURS * 3600:
            raise BadFile(too_long)
        start, slot, end = None, -1, 0.0
        for index, frame in enumerate(self._whole_frames(video, stream)):
            time = index / float(stream.guessed_rate or 25) if frame.pts is None else frame.time
            start = time if start is None else start
            if time < end - 1:  # in recordings that were joined, the clock starts again
                start -= end - time
            if time - start > MAX_HOURS * 3600:  # its header did not say so
                self.fault = too_long
                return
            self.seconds = max(time - start, self.seconds)
            end = time + float(frame.duration * (frame.time_base or 0))
            if self._rate is None or slot != (slot := math.floor(self.seconds * self._rate + 1e-3)):
                width = round(frame.width * (stream.sample_aspect_ratio or 1))
                pixels = resize(frame.to_ndarray(format="rgb24"), frame.height, width)
                yield self.seconds, np.ascontiguousarray(_as_shown(pixels, frame))
        if max(end, self.seconds) + 0.5 < (promised := _promised_seconds(stream)):
            self.fault = f"{self._path} is cut short: it was read up to {end:.1f} s of {promised:.1f} s."

    def _whole_frames(
        self, video: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        for packet in video.demux(stream):
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError:
                place = f"{self._path} is damaged at {self.seconds:.1f} s."
                self.fault = self.fault or f"{place} Frames that cannot be decoded are left out."


def _as_shown(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """The display matrix may turn a frame, and mirror it."""
    if "DISPLAYMATRIX" not in frame.side_data:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(frame.side_data["DISPLAYMATRIX"]), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _promised_seconds(stream: av.VideoStream) -> float:
    """By the header; 0 if it does not say. The file's own duration may be that of a longer sound track."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if stream.metadata.get("DURATION", "").replace(":", "").replace(".", "", 1).isdecimal():  # Matroska
        return sum(float(part) * 60**i for i, part in enumerate(stream.metadata["DURATION"].split(":")[::-1]))
    return 0.0


def write_video(path: PathLike, frames: Iterable[Frame], quality: int = 20) -> None:
    """H.264 without sound, at the frames' own times and the first one's size. A lower `quality` is better."""
    with open(path, "wb") as file, av.open(file, "w") as video:
        stream = video.add_stream("libx264", 25, {"crf": str(quality), "preset": "veryfast", "bf": "0"})
        codec, last = stream.codec_context, -1
        codec.time_base = _CLOCK
        for time, pixels in frames:
            if last < 0:
                codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            last = max(round(time / _CLOCK), last + 1)
            frame.pts, frame.time_base = last, _CLOCK
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
