"""A photo or video that is decoded once for all checks, and the copies of it that a report shows.

The copies carry no metadata, unless the user asks for the originals.
"""

import functools
import io
import itertools
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile
from forensics_core.command import Job, Result
from input_pipeline.media.containers import is_cut_mp4, plays_in_browsers
from input_pipeline.media.files import IS_OTHER, why_not_read
from input_pipeline.media.images import Photo, encode, is_photo
from input_pipeline.media.pixels import at_most, resize, upright
from input_pipeline.media.screenshots import Window, photo_windows, without_bars
from input_pipeline.media.stripping import strip_jpeg, strip_video
from input_pipeline.media.video import SUFFIXES, Frame, Frames, video_writer

NO_PHOTO = "There is no photo in this picture: it looks like text, a chart or a drawing."
_LARGEST_LOSSLESS, _LONGEST_JPEG = 4 * 10**6, 65500  # pixels
_LARGEST_COPY = 100 * 10**6  # A video or a JPEG of up to this many bytes is shown without encoding it again.
_PREVIEW_SIDE, _PREVIEW_QUALITY = 640, 26
_KEY_FRAMES, _KEY_FRAME_SIDE = 6, 1280


def shown_side(job: Job) -> int:
    """Returns the longest side of the pictures that are always in the page."""
    return 400 if job.crowded else 900


class DecodedPhoto(Frames):
    """A photo, which a check for videos can read as one frame."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.path)
        self._job = job
        self.photo = job.photo()
        height, width = self.photo.pixels.shape[:2]
        self.size = (height, width) if self.photo.orientation in (5, 6, 7, 8) else (width, height)
        self.sizes = [(0.0, *self.size)]

    @functools.cached_property
    def pixels(self) -> np.ndarray:
        """The upright uint8 (H, W, 3) pixels."""
        return upright(self.photo.pixels, self.photo.orientation)

    @functools.cached_property
    def windows(self) -> list[Window]:
        """Where the photos lie in `pixels`, for a check that judges each alone. A page also gets a note."""
        windows = photo_windows(self.pixels)
        if windows != [without_bars(self.pixels)]:
            which = "the one photo in it" if len(windows) == 1 else f"each of its {len(windows)} photos"
            judged = f"It looks like a screenshot or a page, so {which} was judged alone."
            note = judged if windows else NO_PHOTO
            self._job.note = f"{self._job.note or ''} {note}".lstrip()
        return windows

    @functools.cached_property
    def is_page(self) -> bool:
        """Whether this is a screenshot, a document or a chart, and not one photo."""
        return self.windows != [without_bars(self.pixels)]

    def __iter__(self) -> Iterator[Frame]:
        yield 0.0, self.pixels

    def card(self) -> Result:
        """Puts the photo in the report, and returns what the template needs to show it."""
        job, photo, (width, height) = self._job, self.photo, self.size
        exact = True
        if content := self._stored_jpeg():
            media_type = "image/jpeg"
        elif width * height <= _LARGEST_LOSSLESS or max(width, height) > _LONGEST_JPEG:
            media_type, content = "image/png", encode(self.pixels, "PNG", compress_level=1)
        else:
            media_type, content = "image/jpeg", encode(self.pixels, "JPEG", quality=95, subsampling=0)
            exact = False
        return {
            "kind": "photo",
            "size": self.size,
            "original": _link(job),
            "preview": job.keep(upright(at_most(photo.pixels, shown_side(job)), photo.orientation)),
            "full": job.attach(io.BytesIO(content), media_type, as_script=True),
            "exact": exact,
        }

    def _stored_jpeg(self) -> bytes | None:
        """Returns the file's own JPEG data if it can be shown, so that error levels are the file's."""
        job, photo = self._job, self.photo
        if photo.header["format"] not in ("JPEG", "MPO") or not _can_be_copied(job.path):
            return None
        content = Path(job.path).read_bytes()
        # Pillow also honours an orientation in XMP, and browsers do not.
        if job.with_originals and (photo.orientation == 1 or "exif" in photo.header):
            return content
        with suppress(BadFile):
            return strip_jpeg(content, photo.orientation)
        return None


class DecodedVideo(Frames):
    """A video. While a check reads it, key frames are chosen, and a copy is made if a browser needs one."""

    photo: Photo | None = None

    def __init__(self, job: Job, rate: float) -> None:
        """Raises `BadFile` if no frame can be read."""
        super().__init__(job.path, rate)
        self._job = job
        self._copy = job.draft / "copy.mp4"
        self._played = None if job.scores_only else self._stored_video()
        self._keys: list[tuple[float, np.ndarray, np.ndarray]] = []  # a time, the frame and its thumbnail
        self.sizes: list[tuple[float, int, int]] = []  # a time, and the width and height from then on
        self.stream = self._decode()
        self._rest = itertools.chain([next(self.stream)], self.stream)

    def __iter__(self) -> Iterator[Frame]:
        """Yields the frames that have not been read yet, so `card` can go on after a check gives up."""
        return self._rest

    def _stored_video(self) -> Path | None:
        """Returns a file with the video's own streams, if every browser plays them."""
        job = self._job
        if not (_can_be_copied(job.path) and plays_in_browsers(job.path)):
            return None
        if job.with_originals:
            return Path(job.path)
        with suppress(BadFile):
            strip_video(job.path, self._copy)
            return self._copy
        return None

    def _decode(self) -> Generator[Frame, None, None]:
        with ExitStack() as stack:
            needs_copy = not (self._played or self._job.scores_only)
            write = stack.enter_context(video_writer(self._copy, _PREVIEW_QUALITY)) if needs_copy else None
            second = -1
            for time, pixels in super().__iter__():
                self._job.on_frame()
                height, width = pixels.shape[:2]
                if not self.sizes or self.sizes[-1][1:] != (width, height):
                    self.sizes.append((time, width, height))
                if write:
                    write(time, at_most(pixels, _PREVIEW_SIDE))
                if int(time) != second:  # The comparison needs key frames, even with --scores_only.
                    second = int(time)
                    self._add_key_frame(time, at_most(pixels, _KEY_FRAME_SIDE))
                yield time, pixels

    def _add_key_frame(self, time: float, pixels: np.ndarray) -> None:
        """Adds a frame. If there are too many, it drops a blank one, or the one most like its predecessor."""
        self._keys.append((time, pixels, resize(pixels, 24, 24).astype(np.float32)))
        if len(self._keys) > _KEY_FRAMES:
            small = np.array([key[2] for key in self._keys])
            change = np.r_[np.inf, np.abs(np.diff(small, axis=0)).mean((1, 2, 3))]
            del self._keys[np.where(small.std((1, 2)).max(1) < 3, -1, change).argmin()]

    def key_frames(self) -> list[Frame]:
        """Reads the rest, and returns a few frames that stand for the video's shots."""
        for _ in self:
            pass
        return [(time, pixels) for time, pixels, _ in self._keys]

    def card(self) -> Result:
        """Reads the rest, puts the video in the report, and returns what the template needs to show it."""
        job, keys = self._job, self.key_frames()
        pictures = [(time, io.BytesIO(encode(pixels, "JPEG", quality=88))) for time, pixels in keys]
        key_frames = [{"time": time, "picture": job.attach(each, "image/jpeg")} for time, each in pictures]
        with open(self._played or self._copy, "rb") as file:
            video = job.attach(file, "video/mp4")
        self._copy.unlink(missing_ok=True)
        return {
            "kind": "video",
            "size": self.sizes[0][1:],
            "length": self.seconds,
            "original": _link(job),
            "preview": job.keep(at_most(keys[len(keys) // 2][1], 400)),
            "full": video,
            "exact": bool(self._played),
            "key_frames": key_frames,
        }


Media = DecodedPhoto | DecodedVideo


@contextmanager
def open_media(job: Job, rate: float | None) -> Iterator[Media]:
    """Opens a photo, or a video at `rate` frames a second. With no rate, any file is read as a photo."""
    try:
        media = DecodedPhoto(job) if rate is None or is_photo(job.path) else DecodedVideo(job, rate)
    except BadFile as error:
        if _is_something_else(job.path):
            raise BadFile(f"{job.path} {IS_OTHER}") from error
        raise
    with closing(media.stream) if isinstance(media, DecodedVideo) else nullcontext():
        yield media


def _is_something_else(path: str) -> bool:
    """Returns whether both a file's ending and its header say that it is not a photo or video."""
    readable = os.path.isfile(path) and os.access(path, os.R_OK)
    return readable and why_not_read(Path(path), SUFFIXES) == IS_OTHER and not is_cut_mp4(path)


def _link(job: Job) -> str | None:
    source = job.member.source if job.member else job.path
    return Path(os.path.abspath(source)).as_uri() if job.with_originals else None


def _can_be_copied(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_COPY
