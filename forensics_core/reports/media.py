"""A file that is decoded once for all checks, and what a report needs to show it."""

import functools
import io
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from forensics_core.reports.per_file import Job, Result
from input_pipeline.media import lazy_av as av
from input_pipeline.media.containers import open_container
from input_pipeline.media.images import Photo, encode, upright
from input_pipeline.media.resizing import at_most, resize
from input_pipeline.media.video import Frame, Frames, is_photo, video_writer

_LARGEST_LOSSLESS, _LONGEST_JPEG = 4 * 10**6, 65500  # pixels
_LARGEST_COPY = 100 * 10**6  # bytes of a video or a JPEG that is shown as it is
_PREVIEW, _PREVIEW_QUALITY = 640, 26
_KEY_FRAMES, _KEY_FRAME = 6, 1280


def shown_side(job: Job) -> int:
    """The longest side of the pictures that are always in the page."""
    return 400 if job.crowded else 900


class Still(Frames):
    """A photo, as one frame."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.path)
        self._job, self.photo = job, job.photo()
        height, width = self.photo.pixels.shape[:2]
        self.sizes = [
            (0.0, height, width) if self.photo.orientation in (5, 6, 7, 8) else (0.0, width, height)
        ]

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        return upright(self.photo.pixels, self.photo.orientation)

    def __iter__(self) -> Iterator[Frame]:
        yield 0.0, self.pixels

    def shown(self) -> Result:
        job, photo = self._job, self.photo
        size = self.sizes[0][1:]
        exact, jpeg = True, photo.header["format"] in ("JPEG", "MPO") and _can_be_copied(job.path)
        # Pillow also honours an orientation in XMP, and browsers do not.
        if jpeg and (photo.orientation == 1 or "exif" in photo.header):
            kind, content = "image/jpeg", Path(job.path).read_bytes()
        elif size[0] * size[1] <= _LARGEST_LOSSLESS or max(size) > _LONGEST_JPEG:
            kind, content = "image/png", encode(self.pixels, "PNG", compress_level=1)
        else:
            kind, content, exact = "image/jpeg", encode(self.pixels, "JPEG", quality=95, subsampling=0), False
        return {
            "kind": "photo",
            "size": size,
            "original": _link(job),
            "preview": job.keep(upright(at_most(photo.pixels, shown_side(job)), photo.orientation)),
            "full": job.attach(io.BytesIO(content), kind, as_script=True),
            "exact": exact,
        }


class Clip(Frames):
    """A video. While a check reads it, key frames are chosen, and a copy is made if a browser needs one."""

    photo: Photo | None = None

    def __init__(self, job: Job, rate: float) -> None:
        """Raises `BadFile` if no frame can be read."""
        super().__init__(job.path, rate)
        self._job, self._copy = job, None if _plays_in_a_browser(job.path) else job.draft / "preview.mp4"
        self._keys: list[tuple[float, np.ndarray, np.ndarray]] = []
        self.sizes: list[tuple[float, int, int]] = []  # a time, and the width and height from then on
        self.stream = self._watched()
        self._first = [next(self.stream)]

    def __iter__(self) -> Iterator[Frame]:
        """It goes on from where it was left, so a check that gives up leaves the rest to `shown`."""
        while frame := self._first.pop() if self._first else next(self.stream, None):
            yield frame

    def _watched(self) -> Generator[Frame, None, None]:
        with ExitStack() as stack:
            write = self._copy and stack.enter_context(video_writer(self._copy, _PREVIEW_QUALITY))
            second = -1
            for time, pixels in super().__iter__():
                if not self.sizes or self.sizes[-1][1:] != pixels.shape[1::-1]:
                    self.sizes.append((time, pixels.shape[1], pixels.shape[0]))
                if write:
                    write(time, at_most(pixels, _PREVIEW))
                if second != (second := int(time)):
                    self._consider(time, at_most(pixels, _KEY_FRAME))
                yield time, pixels

    def _consider(self, time: float, pixels: np.ndarray) -> None:
        """One too many drops a blank frame, or that most like the one before it: so each shot keeps one."""
        self._keys.append((time, pixels, resize(pixels, 24, 24).astype(np.float32)))
        if len(self._keys) > _KEY_FRAMES:
            small = np.array([key[2] for key in self._keys])
            news = np.r_[np.inf, np.abs(np.diff(small, axis=0)).mean((1, 2, 3))]
            del self._keys[np.where(small.std((1, 2)).max(1) < 3, -1, news).argmin()]

    def shown(self) -> Result:
        for _ in self:
            pass
        job, keys = self._job, self._keys
        pictures = [(time, io.BytesIO(encode(pixels, "JPEG", quality=88))) for time, pixels, _ in keys]
        key_frames = [{"time": time, "picture": job.attach(each, "image/jpeg")} for time, each in pictures]
        with open(self._copy or job.path, "rb") as file:
            video = job.attach(file, "video/mp4")
        if self._copy:
            self._copy.unlink()
        return {
            "kind": "video",
            "size": self.sizes[0][1:],
            "length": self.seconds,
            "original": _link(job),
            "preview": job.keep(at_most(keys[len(keys) // 2][1], 400)),
            "full": video,
            "exact": not self._copy,
            "key_frames": key_frames,
        }


@contextmanager
def open_media(job: Job, rate: float) -> Iterator[Still | Clip]:
    """`rate` frames of a video are read each second. Raises `BadFile`."""
    if is_photo(job.path):
        yield Still(job)
    else:
        with closing((clip := Clip(job, rate)).stream):
            yield clip


def _link(job: Job) -> str:
    return Path(os.path.abspath(job.path)).as_uri()


def _can_be_copied(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_COPY


def _plays_in_a_browser(path: str) -> bool:
    """In all of them, and on the clock that our times are on."""
    if not _can_be_copied(path):
        return False
    try:
        with open_container(path) as video:
            (stream,) = video.streams.video
            codec, start = stream.codec_context, (stream.start_time or 0) * (stream.time_base or 0)
            plain = codec is not None and codec.name == "h264" and codec.pix_fmt in ("yuv420p", "yuvj420p")
            return plain and "mp4" in video.format.name and start < 0.1
    except (av.FFmpegError, OSError, ValueError):  # the reader says what is wrong
        return False
