"""What a file says of itself. All of it is claims, which anyone can write or remove."""

import contextlib
import datetime
import functools
import html
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from forensics_base.errors import BadFile
from forensics_base.locations import PathLike
from input_pipeline.media.containers import main_stream, open_container
from input_pipeline.media.images import Photo, encode, header_of, kind_of, opened, read_photo
from input_pipeline.media.pixels import at_most, resize, upright

WHOLE, PART = "it", "it or a part of it"  # what a generator is said to have made
_LONGEST_READ, _LONGEST_SHOWN, _MOST_FIELDS = 2 * 10**6, 1500, 60
_TIME_ZONES = datetime.timedelta(hours=26)  # by which two clocks may differ at one moment
_EXIF = {
    Base.Make: "Camera maker",
    Base.Model: "Camera",
    Base.LensModel: "Lens",
    Base.Software: "Software",
    Base.DateTimeOriginal: "Taken",
    Base.DateTimeDigitized: "Digitised",
    Base.DateTime: "Last changed",
    Base.Artist: "Author",
    Base.Copyright: "Copyright",
    Base.ImageDescription: "Description",
    Base.UserComment: "User's comment",
}
_XMP = {
    "xmp:CreatorTool": "Software (XMP)",
    "stEvt:softwareAgent": "Software (history)",
    "tiff:Model": "Camera (XMP)",
    "xmp:CreateDate": "Created (XMP)",
    "xmp:ModifyDate": "Last changed (XMP)",
    "dc:creator": "Author (XMP)",
    "dc:description": "Description (XMP)",
    "exif:UserComment": "User's comment (XMP)",
    "photoshop:Credit": "Credit",
    "DigitalSourceType": "Digital source type",
    "DigitalSourceFileType": "Digital source file type",
}
_IPTC = {80: "Author (IPTC)", 110: "Credit (IPTC)", 120: "Caption (IPTC)"}
_DATES = "Taken", "Digitised", "Last changed", "Created (XMP)", "Last changed (XMP)", "GPS date"
_VIDEO_TAGS = {"encoder": "Software", "creation_time": "Created", "location": "GPS", "major_brand": "Brand"}
_NO_CLAIMS = (
    "format",
    "compression",
    "XML:com.adobe.xmp",
    "Raw profile type",
    "minor_version",
    "compatible_brands",
    "language",
    "vendor_id",
)
# What front ends write, in whichever field.
_SETTINGS = {
    "a Stable Diffusion front end": r"\bSteps: \d+, (?:Sampler|CFG scale): ",
    "SwarmUI": r'"sui_image_params"',
    "Fooocus": r"^fooocus_scheme: ",
    "ComfyUI": r"\\?\"class_type\\?\": ?\\?\"",
    "InvokeAI": r"^(?:invokeai_metadata|sd-metadata): ",
    "Midjourney": r"\bJob ID: [0-9a-f]{8}-[0-9a-f]{4}-",
}
# Only in fields that name software or give credit: a caption may be about a generator.
_GENERATORS = r"(?i)stable diffusion|midjourney|dall[-·]e|novelai|adobe firefly|draw things|with google ai"


@dataclass
class Claims:
    fields: dict[str, str] = field(default_factory=dict)  # by label
    encoding: dict[str, str] = field(default_factory=dict)  # how it is stored
    cautions: list[str] = field(default_factory=list)
    generated: str | None = None  # a sentence, if it says so
    thumbnail: np.ndarray | None = None  # upright, if it differs from the picture


def shortened(text: str, longest: int = _LONGEST_SHOWN) -> str:
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text) - longest:,} more characters)"


def generator_in_source_type(text: str) -> str | None:
    """By IPTC's digital source types, which both XMP and Content Credentials use."""
    kinds = set(re.findall(r"(?:^|digitalsourcetype/)(\w+)", text.lower()))
    if kinds & {"compositewithtrainedalgorithmicmedia", "compositesynthetic"}:
        return PART
    return WHOLE if "trainedalgorithmicmedia" in kinds else None


def read_claims(path: PathLike, photo: Photo | None) -> Claims:
    """Of a photo that has been decoded or, without one, of a video."""
    claims = Claims()
    if photo:
        said = _of_picture(path, photo.header, claims)
        claims.thumbnail = _differing_thumbnail(photo)
    elif kind_of(path) == "animation":
        with opened(path) as image:
            said = _of_picture(path, header_of(image), claims)
    else:
        said = _of_video(path, claims)
    said = {label: text for label, text in said.items() if text and _is_readable(label, text, claims)}
    if len(said) > _MOST_FIELDS:
        claims.cautions.append(f"Of its {len(said):,} fields, only the first {_MOST_FIELDS} were read.")
        said = dict(list(said.items())[:_MOST_FIELDS])
    claims.generated = next(_signs_of_a_generator(said), None)
    claims.cautions += _disagreeing_dates(said)
    if claims.thumbnail is not None:
        claims.cautions.append("Its thumbnail differs from the picture, as after an edit or a crop.")
    # ComfyUI's prompts lie deep in a graph that is too long to show.
    prompts = re.findall(r'"text": ?"((?:[^"\\]|\\.){1,2000})"', said.get("prompt", ""))
    said = ({"Prompts": "\n".join(prompts)} if prompts else {}) | said
    claims.fields = {shortened(label, 80): shortened(text) for label, text in said.items()}
    return claims


def _is_readable(label: str, content: str | bytes, claims: Claims) -> bool:
    if len(content) > _LONGEST_READ:
        claims.cautions.append(f"Its field {label} was not read: the limit is {_LONGEST_READ // 10**6} MB.")
    return len(content) <= _LONGEST_READ


def _text(value: object) -> str:
    return (
        (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\0", "").strip()
    )


def _of_picture(path: PathLike, header: Mapping[Any, Any], claims: Claims) -> dict[str, str]:
    claims.encoding["Format"] = str(header["format"]).replace("MPO", "JPEG")
    if tables := header["quantization"]:
        claims.encoding["JPEG quality"] = _jpeg_quality(tables[min(tables)])
    exif = header["tags"]
    with contextlib.ExitStack() as stack:
        if header["format"] == "TIFF" and os.path.isfile(path):  # its decoder passes on only some tags
            (exif := Image.Exif()).load_from_fp(stack.enter_context(open(path, "rb")))
        tags, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
    # Pillow reads text as Latin-1, and phones and editors write UTF-8.
    tags |= {tag: text.encode("latin-1", "replace") for tag, text in tags.items() if isinstance(text, str)}
    if isinstance(comment := tags.get(Base.UserComment), bytes):
        tags[Base.UserComment] = _user_comment(comment, exif.endian)
    said = {label: _text(tags.get(tag, "")) for tag, label in _EXIF.items()} | _position(gps)
    xmp = _text(header.get("xmp") or tags.get(Base.XMLPacket, b""))
    if _is_readable("XMP", xmp, claims):
        said |= _of_xmp(xmp)
    said |= _of_iptc(header.get("photoshop", {}).get(0x0404, b""))
    texts = {key: value for key, value in header.items() if isinstance(value, str) or key == "comment"}
    said |= {
        key + " (text)" * bool(said.get(key)): _text(value)
        for key, value in texts.items()
        if not key.startswith(_NO_CLAIMS)
    }
    if others := len(tags.keys() - _EXIF.keys()):
        claims.encoding["Other EXIF fields"] = str(others)
    return said


def _user_comment(content: bytes, endian: str | None) -> str:
    """Eight bytes name its character set. Writers disagree on the byte order of UNICODE.

    Zeros tell it, and for text that has none, such as Chinese, it is the block's own.
    """
    kind, text = content[:8], content[8:]
    if kind == b"UNICODE\0":
        lead = text[::2].count(0) - text[1::2].count(0)
        return text.decode("utf-16-be" if (lead > 0 if lead else endian == ">") else "utf-16-le", "replace")
    return _text(text if kind.rstrip(b"\0") in (b"", b"ASCII", b"JIS") else content)


def _position(gps: Mapping[int, Any]) -> dict[str, str]:
    said = {"GPS date": _text(gps.get(GPS.GPSDateStamp, ""))}
    # Phones without a fix leave parts out, or write 0/0.
    with contextlib.suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        pairs = (GPS.GPSLatitude, GPS.GPSLatitudeRef), (GPS.GPSLongitude, GPS.GPSLongitudeRef)
        degrees = [
            np.dot([float(part) for part in gps[tag]], (1, 1 / 60, 1 / 3600))
            * (-1 if _text(gps.get(side)) in ("S", "W") else 1)
            for tag, side in pairs
        ]
        if np.isfinite(degrees).all():
            said["GPS"] = "{:.5f}, {:.5f}".format(*degrees)
    return said


def _of_xmp(packet: str) -> dict[str, str]:
    """A few simple properties, as attributes or as elements. No parser runs, so nesting costs nothing."""
    start = r"(?:\s[^<>]{0,200})?>\s{0,200}"
    attribute = r"""(?:\srdf:resource)?\s{0,200}=\s{0,200}(["'])([^<]{0,2000}?)\1"""
    value = rf"(?:{attribute}|{start}(?:<rdf:(?:Alt|Seq|Bag|li){start}){{0,2}}([^<]*))"
    found = {label: re.findall(name + value, packet)[:_MOST_FIELDS] for name, label in _XMP.items()}
    texts = {label: [html.unescape(a or b).strip() for _, a, b in each] for label, each in found.items()}
    return {label: "; ".join(dict.fromkeys(filter(None, each))) for label, each in texts.items()}


def _of_iptc(block: bytes) -> dict[str, str]:
    said, place = {}, 0
    while len(head := block[place : place + 5]) == 5 and head[0] == 0x1C:
        start, place = place + 5, place + 5 + int.from_bytes(head[3:])
        if head[1] == 2 and head[2] in _IPTC:
            said[_IPTC[head[2]]] = _text(block[start:place])
    return said


def _of_video(path: PathLike, claims: Claims) -> dict[str, str]:
    with open_container(path) as video:
        claims.encoding["Container"], tags = video.format.long_name, dict(video.metadata)
        if stream := main_stream(video):
            codec, rate = stream.codec_context, float(stream.guessed_rate or 0)
            claims.encoding["Video"] = (
                f"{codec.name}, {codec.width}×{codec.height}, {rate:.4g} frames a second"
            )
            tags |= {f"{key} (video)": text for key, text in stream.metadata.items() if text != tags.get(key)}
        sound = [each.codec_context.name for each in video.streams.audio if each.codec_context]
        claims.encoding["Sound"] = ", ".join(sound) or "none"
    return {
        _VIDEO_TAGS.get(k.lower(), k): _text(text) for k, text in tags.items() if not k.startswith(_NO_CLAIMS)
    }


@functools.cache
def _standard_tables() -> np.ndarray:
    """libjpeg's for luminance, at each quality from 1 to 100."""
    saved = (encode(np.zeros((8, 8), np.uint8), "JPEG", quality=quality) for quality in range(1, 101))
    return np.array([header_of(Image.open(io.BytesIO(each)))["quantization"][0] for each in saved])


def _jpeg_quality(table: list[int]) -> str:
    distances = np.abs(np.log(_standard_tables() / np.maximum(table, 1))).mean(1)
    quality = int(distances.argmin()) + 1
    return f"about {quality}, with a camera's or editor's own tables" if distances.min() else str(quality)


def _signs_of_a_generator(said: Mapping[str, str]) -> Iterator[str]:
    for label, text in said.items():
        if label.startswith("Digital source") and (made := generator_in_source_type(text)):
            yield f"Its metadata says that a generator made {made}."
        if label.startswith(("Software", "Credit")) and (name := re.search(_GENERATORS, text)):
            yield f"Its metadata names a generator: {shortened(text if len(text) < 60 else name[0])}."
        for program, pattern in _SETTINGS.items():
            if re.search(pattern, f"{label}: {text}"):
                yield f"Its metadata holds the settings of {program}, which generates pictures."


def _disagreeing_dates(said: Mapping[str, str]) -> list[str]:
    dates = {}
    for label in _DATES:
        with contextlib.suppress(OverflowError, TypeError, ValueError):  # as for blanks or zeros
            year, month, day, *time = map(int, re.findall(r"\d+", said.get(label, "")[:19]))
            dates[label] = datetime.datetime(year, month, day, time[0] if time else 12)
    if not dates or max(dates.values()) - min(dates.values()) <= _TIME_ZONES:
        return []
    first, *_, last = sorted(dates, key=dates.__getitem__)
    return [f"Its dates disagree: “{first}” is {dates[first].date()}, and “{last}” is {dates[last].date()}."]


def _differing_thumbnail(photo: Photo) -> np.ndarray | None:
    """Cameras stretch it or put it between bars, and some programs turn only one of the two."""
    try:
        place = photo.header["tags"].get_ifd(IFD.IFD1)
        content = photo.header["exif"].removeprefix(b"Exif\0\0")[place[Base.JpegIFOffset] :]
        with opened(content := content[: place[Base.JpegIFByteCount]]) as image:
            if max(image.size) > 2000:  # no thumbnail, and not worth decoding
                return None
        thumbnail = read_photo(content).pixels
    except (KeyError, TypeError, BadFile):  # there is none
        return None
    small, differences = at_most(photo.pixels, 256), []
    for picture in (np.rot90(small, turns) for turns in range(4)):
        scale = min(np.divide(thumbnail.shape[:2], picture.shape[:2]))
        top, left = (
            ((np.array(thumbnail.shape[:2]) - scale * np.array(picture.shape[:2])) / 2).round().astype(int)
        )
        inner = thumbnail[top : len(thumbnail) - top, left : thumbnail.shape[1] - left]
        bars = (int(thumbnail.sum()) - int(inner.sum())) / max(thumbnail.size - inner.size, 1)
        in_bars = inner.size and not 24 < bars < 231
        differences += [
            np.abs(_layout(each) - _layout(picture)).max() for each in [thumbnail, *[inner] * bool(in_bars)]
        ]
    return upright(thumbnail, photo.orientation) if min(differences) > 1 else None


def _layout(pixels: np.ndarray) -> np.ndarray:
    """Light and dark on a coarse grid, whatever the brightness and contrast."""
    grey = resize(pixels.mean(2, dtype=np.float32), 12, 12)
    return (grey - grey.mean()) / max(grey.std(), 20)
