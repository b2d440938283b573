"""Small files with made-up metadata."""

import io
import struct

import av
import numpy as np
from PIL import Image, PngImagePlugin

from input_pipeline.media.images import encode

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
JPEG = encode(PIXELS, "JPEG")


def exif(tags):
    made = Image.Exif()
    made.update(tags)
    return made.tobytes()


def tagged(tags, format="JPEG"):
    return encode(PIXELS, format, exif=exif(tags))


def png(texts):
    info = PngImagePlugin.PngInfo()
    for key, text in texts.items():
        info.add_text(key, text)
    return encode(PIXELS, "PNG", pnginfo=info)


def xmp(properties):
    elements = "".join(f"<{name}>{text}</{name}>" for name, text in properties.items())
    return f"<x:xmpmeta><rdf:RDF><rdf:Description>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>".encode()


def with_xmp(properties):
    return encode(PIXELS, "JPEG", xmp=xmp(properties))


def with_segments(*segments, jpeg=JPEG):
    """Each segment is a marker and its bytes."""
    added = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    return jpeg[:2] + added + jpeg[2:]


def iptc(records):
    """The keys are pairs of record and data set."""
    return b"".join(struct.pack(">3BH", 0x1C, *key, len(text)) + text for key, text in records.items())


def resources(block):
    return b"8BIM\4\4\0\0" + struct.pack(">I", len(block)) + block + bytes(len(block) % 2)


def with_iptc(records):
    return with_segments((0xED, b"Photoshop 3.0\0" + resources(iptc(records))))


def video(format, tags=None, **options):
    file = io.BytesIO()
    with av.open(file, "w", format, options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream("libvpx" if format == "webm" else "mpeg4", 10, width=64, height=48)
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(PIXELS)))
        container.mux(stream.encode())
    return file.getvalue()
