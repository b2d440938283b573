"""Reads the metadata of every container into one list of fields. Anyone can write or remove any of it."""

import contextlib
import datetime
import functools
import html
import io
import math
import mmap
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import IFD, Base

from forensics_base.locations import PathLike
from forensics_core.provenance.fields import Field
from input_pipeline.media import tiff
from input_pipeline.media.containers import main_stream, open_container
from input_pipeline.media.images import Photo, encode, header_of, kind_of, opened, read_photo
from input_pipeline.media.pixels import at_most, resize, upright
from input_pipeline.media.stripping import (
    APP1,
    COMMENT,
    JPEG_START,
    PNG_START,
    jpeg_segments,
    mapped,
    png_chunks,
)

_LONGEST_READ = 2 * 10**6  # characters of a field
_LONGEST_XMP = 16 * 10**6  # an editor's history or a phone's depth map makes a packet long
_THUMBNAIL_SIDE = 320
_TIME_ZONES = datetime.timedelta(hours=26)  # Two correct clocks may differ by this much.
_IPTC_NAMES = {
    5: "Title",
    25: "Keywords",
    40: "Instructions",
    65: "Software",
    80: "Byline",
    90: "City",
    92: "Sublocation",
    95: "State",
    101: "Country",
    105: "Headline",
    110: "Credit",
    115: "Source",
    116: "Copyright",
    118: "Contact",
    120: "Caption",
    122: "CaptionWriter",
}
_IPTC_RESOURCE = 0x0404  # among Photoshop's
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"  # The next 40 bytes end in the part's offset.
# These say how a file is stored, and nothing of where it is from.
_TECHNICAL = re.compile(
    r"format|compression|(major|minor|compatible)_\w+|language|vendor_id|handler_name"
    r"|duration|alpha_mode|rdf:(about|parseType)|x:xmptk|xml:lang|stEvt:parameters|\w+:DocumentAncestors",
    re.IGNORECASE,
)
# Real packets are often no valid XML, so no parser runs. No match passes a "<", which keeps the time linear.
_XMP_ELEMENT = re.compile(r"""<([\w.:-]++)((?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+)>([^<]*+)""")
_XMP_PACKET = re.compile(rb"<rdf:RDF[^\0\1]*")
_XMP_ATTRIBUTE = re.compile(r"""\s([\w.:-]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")


@dataclass
class Metadata:
    """What a file says of itself, and what could not be read of that."""

    fields: list[Field] = field(default_factory=list)
    encoding: dict[str, str] = field(default_factory=dict)  # how the file is stored, by label
    cautions: list[str] = field(default_factory=list)
    thumbnail: np.ndarray | None = None  # upright, if it differs from the picture

    def add(self, part: str, fields: Iterable[Field]) -> None:
        """Takes the fields of one part of the file. Damage in that part costs only the rest of it."""
        found = []
        try:
            for each in fields:
                if len(each.text) <= _LONGEST_READ:
                    found.append(each._replace(text=each.text.replace("\0", "").strip()))
                else:
                    self.cautions.append(f"Its field {each.name[:80]} was not read: the limit is 2 MB.")
        except Exception:  # Pillow and FFmpeg raise many kinds, and their messages may hold a path
            self.cautions.append(f"Its {part} is damaged or too large, and was not read in full.")
        self.fields += [f for f in _with_position(found) if f.text and not _TECHNICAL.fullmatch(f.name)]


def read_metadata(path: PathLike, photo: Photo | None) -> Metadata:
    """Reads the metadata of a decoded photo or, without one, of a video or an animation."""
    metadata = Metadata()
    if kind_of(path) == "animation":
        with opened(path) as image:
            with contextlib.suppress(Exception):  # the frames' reader names any damage
                getattr(image, "text", None)  # this reads the text that a PNG has after its frames
            header = header_of(image)
    elif photo:
        header = photo.header
    else:
        metadata.add("metadata", _video_fields(path, metadata.encoding))
        metadata.add("metadata", _fields_that_decoders_skip(path))
        return metadata
    metadata.encoding["Format"] = str(header["format"]).replace("MPO", "JPEG")
    if tables := header["quantization"]:
        metadata.encoding["JPEG quality"] = _jpeg_quality(tables[min(tables)])
    if header["format"] == "TIFF":
        metadata.add("metadata", _tiff_fields(path))
    else:
        metadata.add("EXIF", _exif_fields(header["tags"]))
    metadata.add("XMP", _xmp_fields(header.get("xmp") or ""))
    metadata.add("text", _text_fields(header))
    metadata.add("metadata", _fields_that_decoders_skip(path))
    if photo:
        metadata.thumbnail = _differing_thumbnail(photo)
        if header["format"] in ("PNG", "WEBP"):
            metadata.add("hidden text", _hidden_fields(path, photo))
    return metadata


def _decoded(value: str | bytes) -> str:
    """Reads text as UTF-8 if it is that, and otherwise as Windows-1252. Pillow gives it as Latin-1."""
    try:
        content = value.encode("latin-1") if isinstance(value, str) else value
        return content.decode()
    except UnicodeEncodeError:  # it was decoded rightly already
        return str(value)
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def _exif_fields(exif: Image.Exif) -> Iterator[Field]:
    yield from _tag_fields(exif, exif.endian)
    yield from _tag_fields(exif.get_ifd(IFD.Exif), exif.endian)
    gps = {ExifTags.GPSTAGS.get(tag): value for tag, value in exif.get_ifd(IFD.GPSInfo).items()}
    yield Field("EXIF", "GPSDateStamp", str(gps.get("GPSDateStamp", "")))
    for name in "GPSLatitude", "GPSLongitude":
        with contextlib.suppress(KeyError, TypeError, ValueError, ZeroDivisionError):  # phones without a fix
            parts = [f"{float(part):.9f}" for part in np.ravel(gps[name])]
            yield Field("EXIF", name, f"{' '.join(parts)} {_decoded(gps.get(name + 'Ref', ''))}")


def _tag_fields(tags: Mapping[int, Any], endian: str | None) -> Iterator[Field]:
    for tag, value in tags.items():
        name = ExifTags.TAGS.get(tag, f"Tag {tag}")
        if tag == Base.UserComment and isinstance(value, bytes):
            yield Field("EXIF", name, _user_comment(value, endian))
        elif name.startswith("XP") and isinstance(value, bytes):  # Windows writes these
            yield Field("EXIF", name, value.decode("utf-16-le", "replace"))
        elif tag == Base.XMLPacket and isinstance(value, str | bytes):
            yield from _xmp_fields(value)
        elif isinstance(value, str) or (isinstance(value, bytes) and Field("", name, "").kind != "other"):
            yield Field("EXIF", name, _decoded(value))


def _user_comment(content: bytes, endian: str | None) -> str:
    """Decodes EXIF's comment, whose first eight bytes name its character set.

    Writers disagree on the byte order of UNICODE. Zeros tell it, and text without any has the block's own.
    """
    kind, text = content[:8], content[8:]
    if kind == b"UNICODE\0":
        lead = text[::2].count(0) - text[1::2].count(0)
        big_endian = lead > 0 if lead else endian == ">"
        return text.decode("utf-16-be" if big_endian else "utf-16-le", "replace")
    return _decoded(text if kind.rstrip(b"\0") in (b"", b"ASCII", b"JIS") else content)


def _tiff_fields(path: PathLike) -> Iterator[Field]:
    """Reads a TIFF's tags from the file, since its decoder passes on only some."""
    with open(path, "rb") as file:
        tags = tiff.parsed(file).pages.first.tags
        for tag in Base.IPTCNAA, Base.ImageResources:
            if isinstance(block := tags.valueof(tag), bytes | np.ndarray):
                yield from _block_fields(bytes(block))
        file.seek(0)
        exif = Image.Exif()
        exif.load_from_fp(file)
        yield from _exif_fields(exif)


def _xmp_fields(packet: str | bytes) -> Iterator[Field]:
    """Yields every property of an XMP packet, whether it is an attribute, an element or a list."""
    if len(packet) > _LONGEST_XMP:
        raise ValueError("The XMP packet is too long.")
    text = _decoded(packet).replace("\0", "")  # without its zeros, UTF-16 is readable enough
    text = re.sub(r"(?s)<!\[CDATA\[(.*?)(?:\]\]>|\Z)", lambda found: html.escape(found[1]), text)
    owner = ""  # the property that a list's items belong to
    for element, attributes, content in _XMP_ELEMENT.findall(text):
        if not element.startswith("rdf:"):
            owner = element
        for name, quoted in _XMP_ATTRIBUTE.findall(attributes):
            if not name.startswith("xmlns"):
                is_value = name in ("rdf:resource", "rdf:value")
                yield Field("XMP", owner if is_value else name, html.unescape(quoted[1:-1]))
        if not attributes.endswith("/"):
            yield Field("XMP", owner, html.unescape(content))


def _iptc_fields(block: bytes) -> Iterator[Field]:
    place, encoding = 0, "cp1252"
    while len(head := block[place : place + 5]) == 5 and head[0] == 0x1C:
        start, length = place + 5, int.from_bytes(head[3:])
        if length >= 0x8000:  # then it gives the width of the true length
            start += length - 0x8000
            length = int.from_bytes(block[place + 5 : start])
        place = start + length
        if head[1:3] == b"\1Z" and block[start:place].startswith(b"\x1b%G"):  # the record's character set
            encoding = "utf-8"
        elif head[1] == 2 and head[2] in _IPTC_NAMES:
            yield Field("IPTC", _IPTC_NAMES[head[2]], block[start:place].decode(encoding, "replace"))


def _block_fields(block: bytes) -> Iterator[Field]:
    """Reads a block of EXIF, IPTC or XMP, which its first bytes tell apart."""
    if block.startswith((b"Exif\0", *tiff.SIGNATURES)):
        exif = Image.Exif()
        exif.load(block)
        yield from _exif_fields(exif)
    elif block.startswith(b"\x1c"):
        yield from _iptc_fields(block)
    elif resource := re.search(rb"(?s)8BIM\x04\x04.{6,262}?(?=\x1c[\x01\x02])", block):  # among Photoshop's
        yield from _iptc_fields(block[resource.end() :])
    elif b"rdf:" in block:
        yield from _xmp_fields(block)


def _text_fields(header: Mapping[Any, Any]) -> Iterator[Field]:
    """Yields a picture's IPTC, its comment, its text chunks, and the blocks inside PNG's and HEIF's own."""
    if isinstance(resources := header.get("photoshop"), dict):
        yield from _iptc_fields(resources.get(_IPTC_RESOURCE, b""))
    for name, value in header.items():
        if isinstance(value, str) and name.startswith("Raw profile type"):  # a name, a length, then hex
            if name.split()[-1].lower() not in ("icc", "icm"):
                digits = re.split(r"\n *\d+\n", value, maxsplit=1)[-1]
                yield from _block_fields(bytes.fromhex("".join(digits.split())))
        elif name == "metadata" and isinstance(value, list):
            for block in value:
                yield from _block_fields(block["data"])
        elif isinstance(value, str) and name == "XML:com.adobe.xmp":
            if not header.get("xmp"):  # Pillow takes it from only one of PNG's three kinds of text
                yield from _xmp_fields(value)
        elif isinstance(value, str) or name == "comment":
            yield Field("text", name, _decoded(value))


def _fields_that_decoders_skip(path: PathLike) -> Iterator[Field]:
    """Yields what decoders drop: repeated blocks of one kind, and the XMP in a GIF, an AVI or a JPEG 2000."""
    with mapped(path) as content:
        if content[:2] == JPEG_START:
            yield from _jpeg_fields(content)
        elif content[:4] == PNG_START:
            for chunk, start, end in png_chunks(content):
                if chunk in (b"tEXt", b"comf"):  # the second is ComfyUI's own, in animations
                    name, _, text = content[start:end].decode("latin-1").partition("\0")
                    yield from _text_fields({name: text})
        else:  # a packet is plain text, which lies near one end of a long file
            for start in {0, max(len(content) - _LONGEST_XMP, 0)}:
                for packet in _XMP_PACKET.findall(content, start, start + _LONGEST_XMP):
                    yield from _xmp_fields(packet)


def _jpeg_fields(content: mmap.mmap) -> Iterator[Field]:
    """Yields all of a JPEG's comments, EXIF and XMP, and the mark of Samsung's editor."""
    parts = []
    for marker, start, end in jpeg_segments(content):
        body = content[start + 4 : end] if marker in (APP1, COMMENT) else b""
        if marker == COMMENT:
            yield Field("text", "comment", _decoded(body))
        elif body.startswith(_EXTENDED_XMP):
            parts.append(body.removeprefix(_EXTENDED_XMP))
        else:
            yield from _block_fields(body)
    yield from _xmp_fields(b"".join(part[40:] for part in sorted(parts)))
    if mark := re.search(rb'genAIType\\*"\s*:\s*(\d+)', content):
        yield Field("text", "genAIType", mark[1].decode())


def _hidden_fields(path: PathLike, photo: Photo) -> Iterator[Field]:
    """Yields the settings that NovelAI and others hide in the lowest bits of the alpha or the colours."""
    with opened(path) as image:  # a `Photo` does not keep its alpha
        planes = [photo.pixels, *([np.asarray(image.getchannel("A"))] if image.mode == "RGBA" else [])]
    for plane in planes:
        samples = plane.swapaxes(0, 1).flat  # the bits run down the columns
        head = np.packbits(samples[: 19 * 8] & 1).tobytes()  # a name of 15 bytes, and a count of bits
        if re.match(rb"stealth_(png|rgb)(info|comp)", head):
            count = min(int.from_bytes(head[15:]), 8 * _LONGEST_READ)
            content = np.packbits(samples[19 * 8 : 19 * 8 + count] & 1).tobytes()
            if head[11:15] == b"comp":
                content = zlib.decompressobj(wbits=31).decompress(content, _LONGEST_READ)
            yield Field("pixels", "stealth_pnginfo", _decoded(content))


def _video_fields(path: PathLike, encoding: dict[str, str]) -> Iterator[Field]:
    """Yields the tags of a video and its streams, and puts how it is stored into `encoding`."""
    with open_container(path, export_xmp="1", export_all="1") as video:
        encoding["Container"] = video.format.long_name
        if stream := main_stream(video):
            codec, rate = stream.codec_context, float(stream.guessed_rate or 0)
            encoding["Video"] = f"{codec.name}, {codec.width}×{codec.height}, {rate:.4g} frames a second"
        sound = [each.codec_context.name for each in video.streams.audio if each.codec_context]
        encoding["Sound"] = ", ".join(sound) or "none"
        if brand := video.metadata.get("major_brand"):
            encoding["Brand"] = brand
        streams = [(each.type, each.metadata) for each in video.streams]
        for source, tags in ("container", video.metadata), *streams:
            for name, text in tags.items():
                if "<rdf:" in text:
                    yield from _xmp_fields(text)
                else:
                    yield Field(source, name, text)


def _with_position(fields: list[Field]) -> list[Field]:
    """Joins a latitude and a longitude into one field. Drops the zeros that devices without a fix write."""
    halves = {f.key: f for f in fields if f.key in ("gpslatitude", "gpslongitude")}
    fields = [f for f in fields if f.key not in halves]
    if len(halves) == 2:
        latitude, longitude = (_degrees(halves[key].text) for key in sorted(halves))
        if math.isfinite(latitude + longitude):
            fields.append(Field(halves["gpslatitude"].source, "GPS", f"{latitude:.5f}, {longitude:.5f}"))
    return [f for f in fields if f.kind != "position" or f.text.strip("+-0.,/ ")]


def _degrees(text: str) -> float:
    """Reads degrees, perhaps with minutes, seconds and a side, such as `12,20.7S`."""
    numbers = re.findall(r"nan|\d+(?:\.\d+)?", text)[:3] or ["nan"]
    size = sum(float(number) / 60**place for place, number in enumerate(numbers))
    return -size if re.search(r"^-|[SW]$", text) else size


def disagreeing_dates(fields: Sequence[Field]) -> str | None:
    """Returns a sentence on the earliest and latest dates, if no time zone explains their difference."""
    dates: dict[datetime.datetime, str] = {}
    for each in (each for each in fields if each.kind == "date"):
        with contextlib.suppress(OverflowError, ValueError):  # as for blanks or zeros
            year, month, day, *time = map(int, re.findall(r"\d+", each.text[:19]))
            if year > 1970:  # a clock that was never set starts then, or in 1904
                dates.setdefault(datetime.datetime(year, month, day, time[0] if time else 12), each.label)
    if not dates or max(dates) - min(dates) <= _TIME_ZONES:
        return None
    early, late = min(dates), max(dates)
    return f"Its dates disagree: “{dates[early]}” is {early.date()}, and “{dates[late]}” is {late.date()}."


@functools.cache
def _standard_tables() -> np.ndarray:
    """Returns libjpeg's luminance table for each quality from 1 to 100."""
    saved = (encode(np.zeros((8, 8), np.uint8), "JPEG", quality=quality) for quality in range(1, 101))
    return np.array([header_of(Image.open(io.BytesIO(each)))["quantization"][0] for each in saved])


def _jpeg_quality(table: list[int]) -> str:
    distances = np.abs(np.log(_standard_tables() / np.maximum(table, 1))).mean(1)
    quality = int(distances.argmin()) + 1
    return f"about {quality}, with a camera's or editor's own tables" if distances.min() else str(quality)


def _differing_thumbnail(photo: Photo) -> np.ndarray | None:
    """Returns the upright EXIF thumbnail, if it shows something else than the picture.

    Cameras stretch it or put it between bars, and some programs turn only one of the two.
    """
    try:
        place = photo.header["tags"].get_ifd(IFD.IFD1)
        content = (photo.header["exif"] or b"").removeprefix(b"Exif\0\0")[place[Base.JpegIFOffset] :]
        with opened(content := content[: place[Base.JpegIFByteCount]]) as image:
            if max(image.size) > 2000:  # no thumbnail, and not worth decoding
                return None
        thumbnail = read_photo(content).pixels
    except Exception:  # there is none, or the EXIF is damaged, for which Pillow raises many kinds
        return None
    small, differences = at_most(photo.pixels, 256), []
    for picture in (np.rot90(small, turns) for turns in range(4)):
        scale = min(np.divide(thumbnail.shape[:2], picture.shape[:2]))
        spare = np.array(thumbnail.shape[:2]) - scale * np.array(picture.shape[:2])
        top, left = (spare / 2).round().astype(int)
        inner = thumbnail[top : len(thumbnail) - top, left : thumbnail.shape[1] - left]
        bars = (int(thumbnail.sum()) - int(inner.sum())) / max(thumbnail.size - inner.size, 1)
        in_bars = inner.size and not 24 < bars < 231
        for each in [thumbnail, inner] if in_bars else [thumbnail]:
            differences.append(np.abs(_layout(each) - _layout(picture)).max())
    return at_most(upright(thumbnail, photo.orientation), _THUMBNAIL_SIDE) if min(differences) > 1 else None


def _layout(pixels: np.ndarray) -> np.ndarray:
    """Returns light and dark on a coarse grid, whatever the brightness and contrast."""
    grey = resize(pixels.mean(2, dtype=np.float32), 12, 12)
    return (grey - grey.mean()) / max(grey.std(), 20)
