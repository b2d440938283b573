"""Takes the photos and videos out of ZIPs and PDFs, as they are stored there.

A member's name is only shown. Its copy is named by a number, so the name never decides where anything is
written.
"""

import functools
import hashlib
import io
import itertools
import os
import re
import shutil
import stat
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, NamedTuple

from PIL import ExifTags, Image

from forensics_base.errors import cause, is_full_disk
from input_pipeline.media import IS_VIDEO
from input_pipeline.media.files import (
    ARCHIVE_SUFFIXES,
    IS_OTHER,
    MEDIA_SUFFIXES,
    archive_format,
    is_litter,
    sidecar_of,
    why_not_read,
)
from input_pipeline.media.images import HAS_TOO_MANY_PIXELS, MAX_PIXELS
from input_pipeline.media.stripping import mapped

# The limits hold for a file together with all that is nested in it.
MAX_MEMBERS = 50_000
MAX_BYTES = 50 * 10**9
MAX_GROWTH, ANY_GROWTH_UP_TO = 100, 10**9  # Past 1 GB, a file may unpack to 100 times its own size.
MAX_DEPTH = 5
_TOO_MANY = f"has more than {MAX_MEMBERS:,} members or pages, which is the limit. Split it into parts."
_LARGEST_DIRECTORY = 2**27  # bytes of a ZIP's list of members
_SMALLEST_PICTURE = 32  # pixels; PDFs draw rules, bullets and shadows as pictures
_JPEG_FILTERS = {"DCTDecode": ".jpg", "DCT": ".jpg", "JPXDecode": ".jp2"}


class Input(NamedTuple):
    """A file to examine."""

    name: str  # as the user knows it, such as `case.zip/a.jpg`
    path: str  # where it can be read: the same, or a member's temporary copy
    source: str  # the user's own file: the same, or the outermost ZIP or PDF
    fault: str | None = None  # why it cannot be read, as a sentence


class _Member(NamedTuple):
    """An entry of a ZIP or a PDF. With neither `write` nor `passed_over`, it is a folder or a page."""

    name: str
    size: int = 0  # bytes, unpacked
    write: Callable[[IO[bytes]], object] | None = None
    passed_over: str | None = None
    modified: float | None = None


class _Unreadable(Exception):
    """A file or a member cannot be read. The message is written to follow its name."""


class _PastLimit(_Unreadable):
    """A file holds too much."""


class Unpacker:
    """Copies the members that a command can use into `folder`, which the caller deletes afterwards."""

    def __init__(self, folder: Path, suffixes: Collection[str]) -> None:
        """`suffixes` says whether the command takes photos, videos or both."""
        self._root, self._suffixes = folder, suffixes
        self._numbers = itertools.count(1)
        self._uses = Counter[str]()  # how often each name has been given

    def unpack(self, path: str, asked_for: bool = True) -> tuple[list[Input], dict[str, str]]:
        """Returns the inputs in a ZIP or a PDF, and why each other member is passed over.

        A file with nothing to examine is itself passed over, unless the user has `asked_for` it by name.
        """
        self._root.mkdir(parents=True, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(dir=self._root))
        self._source = path
        self._most_bytes = min(max(MAX_GROWTH * os.path.getsize(path), ANY_GROWTH_UP_TO), MAX_BYTES)
        self._members = self._bytes = 0
        inputs, passed_over = self._open(path, Path(path), 1)
        if not inputs and asked_for:
            inputs = [self._failed(path, passed_over.pop(path).removeprefix("It "))]
        return inputs, passed_over

    def _failed(self, name: str, why: str) -> Input:
        return Input(name, self._source, self._source, f"{name} {why}")

    def _open(self, name: str, path: Path, depth: int) -> tuple[list[Input], dict[str, str]]:
        """Unpacks one ZIP or PDF, and those in it."""
        format = archive_format(path)
        members = _zip_members if format == "ZIP" else _pdf_members
        try:
            if depth > MAX_DEPTH:
                raise _PastLimit(f"has ZIPs or PDFs nested more than {MAX_DEPTH} deep, which is the limit.")
            with closing(members(path)) as listing:
                self._check_limits(listing)
            with closing(members(path)) as listing:
                inputs, passed_over = self._take(name, listing, depth, path.stat().st_mtime)
        except Exception as error:  # Both libraries raise many kinds of error.
            # A limit fails the member of the outermost file in which it is met. The other members go on.
            if is_full_disk(error) or (isinstance(error, _PastLimit) and depth > 2):
                raise
            return [self._failed(name, _why(error, f"is damaged, or not a {format}"))], {}
        if not inputs:
            videos = any(why.endswith(IS_VIDEO) for why in passed_over.values())
            passed_over[name] = "It holds no photo." if videos else "It holds no photo or video."
        return inputs, passed_over

    def _check_limits(self, members: Iterator[_Member]) -> None:
        """Counts a file's members against the limits, before any of them is written."""
        count = size = 0
        for member in members:
            count, size = count + 1, size + member.size
            if self._members + count > MAX_MEMBERS:
                raise _PastLimit(_TOO_MANY)
            if self._bytes + size > self._most_bytes:
                most = f"{self._most_bytes / 10**9:.3g} GB"
                raise _PastLimit(f"unpacks to more than {most}, which is the limit for a file of its size.")
        if size > shutil.disk_usage(self._folder).free:
            raise _Unreadable(f"unpacks to {size / 10**9:.3g} GB, and the disk of --out has less room.")
        self._members, self._bytes = self._members + count, self._bytes + size

    def _take(
        self, archive: str, members: Iterator[_Member], depth: int, modified: float
    ) -> tuple[list[Input], dict[str, str]]:
        """Copies the members of one ZIP or PDF, and returns the inputs and why the others are passed over."""
        inputs: list[Input] = []
        passed_over: dict[str, str] = {}
        credentials: dict[Path, str] = {}
        stems: dict[str, int] = {}
        for member in members:
            if not (member.write or member.passed_over) or any(map(is_litter, _parts(member.name))):
                continue
            name = self._unique(f"{archive}/{'/'.join(_parts(member.name)) or 'unnamed'}")
            if not member.write:
                passed_over[name] = f"It {member.passed_over}"
                continue
            copy = self._place_for(name, stems)
            try:
                with copy.open("xb") as file:
                    member.write(file)
            except Exception as error:
                if is_full_disk(error):
                    raise
                copy.unlink(missing_ok=True)
                inputs.append(self._failed(name, _why(error, "is damaged")))
                continue
            os.utime(copy, (member.modified or modified,) * 2)
            if archive_format(copy):
                nested_inputs, nested_passed_over = self._open(name, copy, depth + 1)
                inputs += nested_inputs
                passed_over |= nested_passed_over
                copy.unlink()
            elif copy.suffix == ".c2pa":
                credentials[copy] = name
            elif why := why_not_read(copy, self._suffixes):
                passed_over[name] = f"It {why}"
                copy.unlink()
            else:
                inputs.append(Input(name, os.fspath(copy), self._source))
        used = {sidecar_of(each.path) for each in inputs} if credentials else set()
        unused = {name: f"It {IS_OTHER}" for copy, name in credentials.items() if copy not in used}
        return inputs, passed_over | unused

    def _unique(self, name: str) -> str:
        """Numbers a name that was given before, as in `a (2).jpg`."""
        self._uses[name] += 1
        if self._uses[name] == 1:
            return name
        stem, suffix = os.path.splitext(name)
        return self._unique(f"{stem} ({self._uses[name]}){suffix}")

    def _place_for(self, name: str, stems: dict[str, int]) -> Path:
        """Returns a copy's path: a number, with any known ending. `x.c2pa` gets the number of `x.jpg`."""
        stem, ending = name, ""
        for known in {".c2pa"}, {*MEDIA_SUFFIXES, *ARCHIVE_SUFFIXES}:
            before, suffix = os.path.splitext(stem)
            if suffix.lower() in known:
                stem, ending = before, suffix.lower() + ending
        if stem not in stems or (self._folder / f"{stems[stem]:06}{ending}").exists():
            stems[stem] = next(self._numbers)
        return self._folder / f"{stems[stem]:06}{ending}"


def _why(error: Exception, otherwise: str) -> str:
    return str(error) if isinstance(error, _Unreadable) else f"{otherwise}: {cause(error)}."


def _parts(name: str) -> list[str]:
    """Splits a member's name, drops parts such as `..`, and replaces control characters."""
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "\ufffd", name)
    return [part for part in re.split(r"[/\\]", shown) if part not in ("", ".", "..")]


class _ZipReader(io.BufferedReader):
    """Refuses too long a list of members before `zipfile` parses it, whatever count the file states."""

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) > _LARGEST_DIRECTORY:
            raise _PastLimit(_TOO_MANY)
        content = super().read(size)
        if content.startswith(b"PK\1\2") and content.count(b"PK\1\2") > MAX_MEMBERS:
            raise _PastLimit(_TOO_MANY)
        return content


def _zip_members(path: Path) -> Generator[_Member, None, None]:
    with _ZipReader(io.FileIO(path)) as file:
        if file.read(4) == b"PK\3\4" and not zipfile.is_zipfile(file):
            raise _Unreadable("is damaged or cut short: its end is missing. Download it again.")
        archive = zipfile.ZipFile(file)
        for entry in archive.infolist():
            name = entry.filename
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
                name = name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
            if stat.S_ISLNK(entry.external_attr >> 16):
                yield _Member(name, passed_over="is a link, which is not followed.")
            elif name.endswith(("/", "\\")) and not entry.file_size:
                yield _Member(name)
            else:
                write = functools.partial(_write_zip_member, archive, entry)
                modified = time.mktime((*entry.date_time, 0, 0, -1))
                yield _Member(name, entry.file_size, write, modified=modified)


def _write_zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, copy: IO[bytes]) -> None:
    """Unpacks a member. `zipfile` stops at the stated size, so a larger one fails its checksum."""
    if entry.flag_bits & 1:
        raise _Unreadable("is encrypted. Unpack it with its password, and check the files.")
    try:
        member: Any = archive.open(entry)
    except NotImplementedError:
        raise _Unreadable(
            "is compressed in a way that is not read. Unpack it with another program."
        ) from None
    # `zipfile` expands all the bzip2 or LZMA data that it reads, so a few kilobytes could fill the memory.
    step = 2**20 if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) else 64
    with member:
        member.MIN_READ_SIZE = step
        shutil.copyfileobj(member, copy, step)


def _pdf_members(path: Path) -> Generator[_Member, None, None]:
    """Yields each page, each picture on it, and the attached files."""
    import pypdfium2 as pdfium  # A command that meets no PDF does not wait for this import.

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise _Unreadable("is encrypted. Save a copy without its password, and check that.") from None
        if error.err_code == pdfium.raw.FPDF_ERR_FORMAT:
            raise _Unreadable("is damaged, cut short or not a PDF. Download it again.") from None
        raise
    with closing(document):
        if len(document) > MAX_MEMBERS:
            raise _PastLimit(_TOO_MANY)
        seen: dict[object, str] = {}
        for index in range(len(document)):
            name = f"page-{index + 1}"
            try:
                page = document[index]
                # This moves stamps and buttons, which may be pictures, onto the page, in memory only.
                if pdfium.raw.FPDFPage_Flatten(page, 0) == pdfium.raw.FLATTEN_SUCCESS:
                    page.close()
                    page = document[index]
            except pdfium.PdfiumError:
                yield _Member(name, write=_refusal("is damaged, so its pictures cannot be found."))
                continue
            with closing(page):
                yield _Member(name)
                for number, picture in enumerate(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]), 1):
                    yield _pdf_picture(picture, f"{name}-picture-{number}", seen)
        if _has_patterns(path):
            yield _Member(
                "fill-patterns", passed_over="may hold a background picture, which cannot be taken out."
            )
        for attachment in map(document.get_attachment, range(document.count_attachments())):
            try:
                content = attachment.get_data()
                yield _Member(attachment.get_name(), len(content), methodcaller("write", content))
            except pdfium.PdfiumError:
                yield _Member(attachment.get_name(), passed_over="is empty, or is not stored in the PDF.")


def _pdf_picture(picture: Any, name: str, seen: dict[object, str]) -> _Member:
    """Returns a picture as a member. A JPEG keeps its bytes, and any other becomes a PNG of its pixels."""
    width, height = picture.get_px_size()
    ending = _JPEG_FILTERS.get("".join(picture.get_filters(skip_simple=True)), ".png")
    name += ending
    if min(width, height) < _SMALLEST_PICTURE:
        return _Member(name, passed_over=f"has only {width}×{height} pixels.")
    if width * height > MAX_PIXELS:
        return _Member(name, write=_refusal(HAS_TOO_MANY_PIXELS))
    if (first := seen.setdefault((width, hashlib.sha256(picture.get_data()).digest()), name)) != name:
        return _Member(name, passed_over=f"is the same picture as {first}.")
    if ending != ".png":
        content = picture.get_data(decode_simple=True)
        return _Member(name, len(content), methodcaller("write", content))
    bits = picture.get_metadata().bits_per_pixel
    return _Member(name, width * height * max(bits, 1) // 8, functools.partial(_write_pixels, picture, bits))


def _write_pixels(picture: Any, bits: int, copy: IO[bytes]) -> None:
    width, height = picture.get_px_size()
    least = width * height * (24 if bits == 24 else 1) // 8
    # PDFium would make up the missing rows.
    if not picture.get_filters(skip_simple=True) and len(picture.get_data(decode_simple=True)) < least:
        raise _Unreadable("is damaged: a part of its pixels is missing.")
    image, exif = picture.get_bitmap().to_pil(), Image.Exif()
    if (orientation := _orientation(picture)) != 1:
        exif[ExifTags.Base.Orientation] = orientation
    # PDFium gives a picture's mask only as part of a rendering, which is made here at the stored size.
    picture.set_matrix(type(picture.get_matrix())(width, 0, 0, height))
    alpha = picture.get_bitmap(render=True, scale_to_original=False).to_pil().getchannel("A")
    if alpha.getextrema()[0] == 0 < alpha.getextrema()[1]:
        image = image.convert("RGB")
        image.putalpha(alpha)
    image.save(copy, "PNG", compress_level=1, exif=exif or None)


def _orientation(picture: Any) -> int:
    """Returns the EXIF orientation that turns a picture's stored pixels as its page shows them."""
    matrix, form = picture.get_matrix(), picture
    while form := form.container:
        matrix = matrix.multiply(form.get_matrix())
    a, b, c, d, _, _ = matrix.rotate(picture.page.get_rotation()).get()
    if abs(a * d) >= abs(b * c):
        return ((3, 2), (4, 1))[a > 0][d > 0]
    return ((5, 6), (8, 7))[b > 0][c > 0]


def _has_patterns(path: Path) -> bool:
    """Returns whether a PDF fills a shape with tiles, whose pictures PDFium does not give."""
    with mapped(path) as content:
        return bool(re.search(rb"/PatternType\s*1", content))


def _refusal(why: str) -> Callable[[IO[bytes]], None]:
    """Returns a member's `write` that fails for this reason."""

    def refuse(_: IO[bytes]) -> None:
        raise _Unreadable(why)

    return refuse
