"""Reads and writes videos. Frames are upright uint8 (H, W, 3), and times are in seconds."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import TYPE_CHECKING, cast

import numpy as np

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from input_pipeline.media.containers import is_cut, is_cut_mp4, main_stream, open_container, promised_seconds
from input_pipeline.media.images import (
    InMemory,
    Picture,
    animation_frames,
    is_photo,
    kind_of,
    opened,
    read_photo,
    remaining_orientation,
    shown_colours,
)
from input_pipeline.media.pixels import HLG, PQ, letterboxed, over_white, resize, tone_mapped, upright

if TYPE_CHECKING:  # a command on photos does not wait for PyAV
    import av

SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
MAX_FRAME_PIXELS = 8192 * 4352
MAX_HOURS = 6
_IS_TOO_LONG = f"is longer than {MAX_HOURS} hours, which is the limit. Cut it into parts."
_CLOCK = Fraction(1, 90000)
_BROADCAST_FORMATS = ("mpegts", "mpeg")  # their clocks may jump, and their headers give no length
_LONGEST_GAP = 60  # seconds between two of their frames, past which the clock has jumped
_LEAST_BYTE_RATE = 10_000  # a second
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ones pass over WebM's alpha

Frame = tuple[float, np.ndarray]
_Pending = tuple[float, Callable[[], np.ndarray]]  # most frames are passed over, and need no colours


class Frames:
    """Streams a video, or a photo as one frame. Iterating raises `BadFile` if no frame can be read."""

    def __init__(self, path: Picture, rate: float | None = None, start: float = 0.0) -> None:
        """With a `rate`, only the first frame of each 1/rate seconds is given, and none before `start`."""
        self._path, self._rate, self._start = path, rate, start
        self.seconds = 0.0  # the time of the last frame that was decoded
        self.fault: str | None = None  # set at the end, if the video is damaged or cut short
        self.note: str | None = None  # what the user should know of how a photo was read

    def __str__(self) -> str:
        return "The picture" if isinstance(self._path, InMemory) else str(self._path)

    def __iter__(self) -> Iterator[Frame]:
        if isinstance(self._path, InMemory) or is_photo(self._path):
            photo = read_photo(self._path)
            self.note = photo.note
            yield 0.0, upright(photo.pixels, photo.orientation)
            return
        import av

        self.seconds, self.fault = 0.0, None
        slot = None  # the 1/rate seconds in which the last frame lay
        try:
            for time, pixels in self._frames(self._path):
                if time > MAX_HOURS * 3600:  # its header did not say so
                    self.fault = f"{self} {_IS_TOO_LONG}"
                    return
                self.seconds = max(time, self.seconds)
                now = math.floor(self.seconds * (self._rate or 0) + 1e-3)
                if (self._rate is None or now != slot) and self.seconds >= self._start - 1e-3:
                    yield self.seconds, pixels()
                slot = now
        except (av.FFmpegError, OSError, BadFile) as error:
            if slot is not None:
                cause = f"{error} It" if isinstance(error, BadFile) else f"{self} is damaged, and"
                self.fault = f"{cause} was read up to {self.seconds:.1f} s."
                return
            if isinstance(error, BadFile):
                raise
            if os.path.isfile(self._path) and isinstance(error, av.FFmpegError) and is_cut_mp4(self._path):
                raise BadFile(f"{self} is cut short, and lacks the index that every frame needs.") from error
            raise BadFile(f"{self} is empty, damaged or not a video: {error.strerror}.") from error
        if slot is None:
            raise BadFile(f"{self} holds no video frames that can be decoded.")

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_FRAME_PIXELS:
            raise BadFile(f"{self} has frames larger than 8K, which is the limit.")

    def _frames(self, path: PathLike) -> Iterator[_Pending]:
        if kind_of(path) == "animation":
            with opened(path) as image:
                self._check_size(*image.size)
                if image.format != "GIF":  # which FFmpeg reads faster
                    time = 0.0
                    for index in animation_frames(image):
                        image.seek(index)
                        orientation = remaining_orientation(image)
                        yield time, functools.partial(upright, shown_colours(image)[0], orientation)
                        # Browsers show a frame of up to 10 ms for 100.
                        time += 0.1 if (duration := image.info.get("duration", 0)) <= 10 else duration / 1000
                    return
        with open_container(path) as video:
            if stream := main_stream(video):
                yield from self._video(path, video, stream)

    def _video(
        self, path: PathLike, video: av.container.InputContainer, stream: av.VideoStream
    ) -> Iterator[_Pending]:
        codec, promised = stream.codec_context, promised_seconds(stream)
        self._check_size(codec.width, codec.height)
        broadcast = video.format.name in _BROADCAST_FORMATS
        credible = not broadcast or os.path.getsize(path) > promised * _LEAST_BYTE_RATE
        if promised > MAX_HOURS * 3600 and credible:
            raise BadFile(f"{self} {_IS_TOO_LONG}")
        start, end = None, 0.0
        damage: list[float] = []
        size, aspect = (codec.width, codec.height), stream.sample_aspect_ratio
        period, coded_aspect = 1 / float(stream.guessed_rate or 25), codec.sample_aspect_ratio
        decoded = self._decoded_from_start if self._start and not broadcast else self._decoded
        for frame in decoded(video, stream, damage):
            time = end if frame.pts is None else float(frame.pts * (stream.time_base or 0))
            if start is None:
                start = time
            elif time < end - 1 or (broadcast and time > end + _LONGEST_GAP):  # recordings were joined
                start += time - end
            end = time + (float(frame.duration * (stream.time_base or 0)) or period)
            if size != (size := (frame.width, frame.height)):
                self._check_size(*size)
                if coded_aspect != (coded_aspect := codec.sample_aspect_ratio):
                    aspect = coded_aspect
            yield time - start, functools.partial(_pixels, frame, aspect or 1)
        read = max(end - (start or 0), self.seconds)
        promised = 0 if broadcast else promised
        broken_off = broadcast and damage and damage[0] > self.seconds - 0.5
        if read + 0.5 < promised or broken_off or (os.path.isfile(path) and is_cut(path, video.format.name)):
            whole = f" of {promised:.1f} s" if promised > read + 0.1 else ""
            self.fault = f"{self} is cut short: it was read up to {read:.1f} s{whole}."
        elif damage:
            self.fault = (
                f"{self} is damaged at {damage[0]:.1f} s. Frames that cannot be decoded are left out."
            )

    def _decoded_from_start(
        self, video: av.container.InputContainer, stream: av.VideoStream, damage: list[float]
    ) -> Iterator[av.VideoFrame]:
        """Yields the first frame, which sets the clock, and goes on from a key frame before `start`."""
        import av

        frames = self._decoded(video, stream, damage)
        if first := next(frames, None):
            yield first
            if first.pts is not None and stream.time_base:
                with suppress(av.FFmpegError):  # a file with no index is read from the beginning
                    video.seek(first.pts + int(self._start / stream.time_base), stream=stream)
                    frames = self._decoded(video, stream, damage)
        yield from frames

    def _decoded(
        self, video: av.container.InputContainer, stream: av.VideoStream, damage: list[float]
    ) -> Iterator[av.VideoFrame]:
        """Yields the frames that can be decoded, and puts the time of the first damage into `damage`."""
        import av

        codec = stream.codec_context
        tags = {key.lower(): value for key, value in stream.metadata.items()}
        if tags.get("alpha_mode") == "1" and _ALPHA_DECODERS.get(codec.name) in av.codecs_available:
            codec = cast(av.VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[codec.name], "r"))
        for packet in video.demux(stream):
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                frames = None
            if not damage and (frames is None or any(frame.is_corrupt for frame in frames)):
                damage.append(self.seconds)
            yield from frames or ()


def _pixels(frame: av.VideoFrame, aspect: Fraction | int) -> np.ndarray:
    """Returns a frame as a player shows it. FFmpeg follows its colour matrix and range."""
    if frame.color_trc in (PQ, HLG):
        pixels = tone_mapped(frame.to_ndarray(format="rgb48le"), frame.color_trc, frame.color_primaries)
    else:
        pixels = frame.to_ndarray(format="rgb24")
    if frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
        pixels = over_white(pixels, frame.to_ndarray(format="rgba")[..., 3])
    return np.ascontiguousarray(_as_shown(resize(pixels, frame.height, round(frame.width * aspect)), frame))


def _as_shown(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Applies the frame's display matrix, which may turn it and mirror it."""
    if "DISPLAYMATRIX" not in frame.side_data:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(frame.side_data["DISPLAYMATRIX"]), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def write_video(path: PathLike, frames: Iterable[Frame], quality: int = 20) -> None:
    """Writes timed frames to an MP4 through `video_writer`."""
    with video_writer(path, quality) as write:
        for time, pixels in frames:
            write(time, pixels)


@contextmanager
def video_writer(path: PathLike, quality: int) -> Iterator[Callable[[float, np.ndarray], None]]:
    """Yields a function that adds a timed frame to a silent H.264 MP4. A lower `quality` is better.

    Frames of another size than the first are fitted into it, between black bars.
    """
    import av

    with open(path, "wb") as file, av.open(file, "w", "mp4") as video:
        stream = video.add_stream("libx264", 25, {"crf": str(quality), "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        codec.time_base = _CLOCK
        # Untagged, players guess the matrix from the size. As H.273 numbers them: BT.601's matrix and limited
        # range, which FFmpeg converts to, with BT.709's primaries and curve.
        codec.colorspace, codec.color_range, codec.color_primaries, codec.color_trc = 6, 1, 1, 1
        height = width = 0
        last = -1  # the last frame's time, in ticks

        def write(time: float, pixels: np.ndarray) -> None:
            nonlocal last, height, width
            if last < 0:
                height, width = pixels.shape[:2]
                codec.height, codec.width = height + height % 2, width + width % 2
            frame = av.VideoFrame.from_ndarray(letterboxed(pixels, height, width), "rgb24")
            last = max(round(time / _CLOCK), last + 1)
            frame.pts, frame.time_base = last, _CLOCK
            video.mux(stream.encode(frame))

        yield write
        video.mux(stream.encode())
