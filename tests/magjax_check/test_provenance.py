import hashlib
import http.server
import io
import json
import os
import struct
import threading

import av
import c2pa
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import magjax
import magjax_check
from forensics_core.reports import media
from input_pipeline.media.images import encode
from tests.magjax.commands.test_detect import Page
from tests.magjax_check.signing import SOURCES, Signer
from tests.qnetjax.video.scenes import film, scene
from tests.support import photo

PIXELS = photo()[:384:4, ::4]
JPEG = encode(PIXELS, "JPEG", quality=83)
SETTINGS = "a cat, 猫\nNegative prompt: dog\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1"


@pytest.fixture
def provenance(tmp_path):
    """From a file's content to its finding, with the report's text."""

    def run(content, name="x.jpg", **flags):
        (tmp_path / name).write_bytes(content)
        (result,) = magjax_check.check(tmp_path / name, tmp_path / "out", checks="provenance", **flags)
        assert result["error"] is None and result["sha256"] == hashlib.sha256(content).hexdigest()
        page = Page(tmp_path / "out")
        assert "u" not in page.tags and all(source.startswith("data:") for source in page.sources)
        return result["findings"]["provenance"] | {"text": page.text}

    return run


def verdict(found):
    return tuple(found[key] for key in ("credentials", "trusted", "says_generated", "flagged"))


def png(**texts):
    info = PngImagePlugin.PngInfo()
    for key, text in texts.items():
        info.add_text(key, text)
    return encode(PIXELS, "PNG", pnginfo=info)


def exif(tags):
    made = Image.Exif()
    made.update(tags)
    return made.tobytes()


def test_intact_trusted_and_altered_are_kept_apart(provenance, tmp_path):
    signer = Signer()
    (tmp_path / "ours.pem").write_bytes(signer.authority)
    (tmp_path / "other.pem").write_bytes(Signer().authority)
    signed, ours = signer.sign(JPEG), {"trust": tmp_path / "ours.pem"}
    assert (
        verdict(found := provenance(JPEG)) == ("none", None, False, False)
        and "means nothing" in found["note"]
    )
    assert verdict(found := provenance(signed)) == ("intact", None, False, False)
    assert all(
        words in found["text"] for words in ("Daily <u>Planet", "Test Camera 2", "not checked against")
    )
    assert verdict(provenance(signed, **ours)) == ("intact", True, False, False)
    assert verdict(provenance(signed, trust=tmp_path / "other.pem")) == ("intact", False, False, False)
    assert verdict(provenance(signed[:-40] + b"\x11" * 4 + signed[-36:], **ours)) == (
        "altered",
        True,
        False,
        True,
    )
    assert verdict(provenance(signed.replace(b"Test Camera", b"Best Camera"), **ours)) == (
        "invalid",
        False,
        False,
        True,
    )
    assert provenance(signed.replace(b"cbor", b"xxxx"))["credentials"] == "invalid"


@pytest.mark.parametrize("end", [b"\r\n", b"\r"])
def test_a_trust_list_may_have_any_line_ends(provenance, tmp_path, end):
    signer = Signer()
    (tmp_path / "list.pem").write_bytes(signer.authority.replace(b"\n", end))
    assert provenance(signer.sign(JPEG), trust=tmp_path / "list.pem")["trusted"] is True


def test_a_generator_is_named_through_an_edit_in_a_video_and_by_detect(provenance, tmp_path):
    signer = Signer()
    generated = signer.sign(JPEG, source="trainedAlgorithmicMedia")
    found = provenance(signer.sign(JPEG, parent=generated, edits=["c2pa.cropped"]))
    assert verdict(found) == ("intact", None, True, True)
    assert "it is AI-generated" in found["note"] and "earlier edits: cropped." in found["note"]
    clip = film(tmp_path / "plain.mp4", [scene()] * 3).read_bytes()
    assert verdict(provenance(signer.sign(clip, "video/mp4", "trainedAlgorithmicMedia"), "x.mp4"))[::2] == (
        "intact",
        True,
    )
    (tmp_path / "x.png").write_bytes(generated)
    magjax.detect(tmp_path / "x.png", tmp_path / "out", "noi")
    text = Page(tmp_path / "out").text
    assert "say that it is AI-generated." in text and "names no camera" not in text


def test_no_address_in_a_file_is_opened(provenance, monkeypatch):
    class Listener(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        signer = Signer(revocations=f"{address}/ocsp")
        remote = signer.sign(JPEG, remote=f"{address}/manifest")
        found = provenance(remote)
        assert verdict(found) == ("remote", None, False, False) and f"{address}/manifest" in found["text"]
        assert provenance(signer.sign(JPEG))["credentials"] == "intact"
        assert not asked
        with pytest.raises(c2pa.C2paError):  # the listener does hear the library's defaults
            c2pa.Reader("image/jpeg", io.BytesIO(remote))
        server.shutdown()
    assert asked == ["/manifest"]


@pytest.mark.parametrize(
    "content, shown",
    [
        (png(parameters=SETTINGS), "a cat, 猫"),
        (
            png(prompt=json.dumps({"6": {"inputs": {"text": "<u>a fox"}, "class_type": "CLIPTextEncode"}})),
            "<u>a fox",
        ),
        (png(Software="NovelAI"), "NovelAI"),
        *(
            (
                encode(PIXELS, format, exif=exif({0x8769: {0x9286: b"UNICODE\0" + SETTINGS.encode(order)}})),
                "a cat, 猫",
            )
            for format, order in (("JPEG", "utf-16-be"), ("WEBP", "utf-16-le"))
        ),
        *(
            (
                encode(PIXELS, "JPEG", xmp=form.format(f"{SOURCES}trainedAlgorithmicMedia").encode()),
                "Digital source type",
            )
            for form in (
                '<rdf:Description Iptc4xmpExt:DigitalSourceType="{}"/>',
                "<Iptc4xmpExt:DigitalSourceType>{}</Iptc4xmpExt:DigitalSourceType>",
                "<Iptc4xmpExt:DigitalSourceType rdf:resource='{}'/>",
            )
        ),
    ],
    ids=range(8),
)
def test_metadata_that_says_generated(provenance, content, shown):
    assert verdict(found := provenance(content)) == ("none", None, True, True) and shown in found["text"]


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "HEIF"])
def test_a_cameras_claims(provenance, format):
    gps = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0)}
    tags = {272: "<u>Firefly", 270: "A talk on Midjourney", 306: "2024:03:01 10:00:00", 0x8825: gps}
    tags[0x8769] = {0x9003: "2019:07:04 09:00:00"}
    content = encode(PIXELS, format, exif=exif(tags), **({"quality": 83} if format == "JPEG" else {}))
    found = provenance(content)
    assert "-33.86" not in found["text"] and "holds a position" in found["text"]
    found = provenance(content, with_originals=True)
    assert verdict(found) == ("none", None, False, False)
    assert "“Taken” is 2019-07-04, and “Last changed” is 2024-03-01" in found["note"]
    assert "-33.86000, 151.20000" in found["text"] and "<u>Firefly" in found["text"]
    assert ("JPEG quality83" in found["text"]) == (format == "JPEG")


def test_only_a_thumbnail_of_another_picture_is_remarked_on(provenance):
    def with_thumbnail(pixels):
        small = encode(np.ascontiguousarray(pixels), "JPEG")
        places = struct.pack("<HHHIIHHIII", 2, 0x201, 4, 1, 44, 0x202, 4, 1, len(small), 0)
        return encode(PIXELS, "JPEG", exif=b"Exif\0\0II*\0" + struct.pack("<IHI", 8, 0, 14) + places + small)

    edited = PIXELS.copy()
    edited[10:40, 90:120] = 0
    barred = (np.pad(PIXELS, ((16, 16), (0, 0), (0, 0)), constant_values=level) for level in (0, 255))
    for pixels in PIXELS, np.rot90(PIXELS), *barred:
        assert "thumbnail" not in provenance(with_thumbnail(pixels))["note"]
    for pixels in edited, photo()[::4, ::4]:
        assert "thumbnail differs" in provenance(with_thumbnail(pixels))["note"]


def test_a_videos_claims(provenance):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as video:
        video.metadata.update(creation_time="2021-02-03T04:05:06Z", title="<u>Rally")
        stream = video.add_stream("mpeg4", 10, width=320, height=160)
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(scene())), *stream.encode()])
    text = provenance(file.getvalue(), "x.mkv")["text"]
    assert all(words in text for words in ("Matroska", "mpeg4, 320×160", "Lavf", "2021-02-03", "<u>Rally"))


def test_absurd_metadata_is_refused_and_the_file_is_still_checked(provenance):
    found = provenance(
        png(prompt="[" * 500_000, workflow="x" * 3_000_000, **{f"k{i}": "v" for i in range(500)})
    )
    assert "workflow was not read" in found["note"] and "only the first 60" in found["note"]
    assert len(found["text"]) < 50_000
    nested = png(**{"XML:com.adobe.xmp": "<dc:creator xmp:CreatorTool='<rdf:li>" * 40_000})
    assert provenance(nested)["credentials"] == "none"


def test_long_compressed_text_costs_the_picture_only_past_the_limit(provenance, tmp_path):
    def with_text(length):
        (info := PngImagePlugin.PngInfo()).add_text("history", "x" * length, zip=True)
        return encode(PIXELS, "PNG", pnginfo=info)

    assert "history was not read" in provenance(with_text(3 * 10**6))["note"]
    (tmp_path / "x.png").write_bytes(with_text(2**26 + 1))
    (result,) = magjax_check.check(tmp_path / "x.png", tmp_path / "out", checks="provenance")
    assert "more than 64 MB of metadata" in result["error"]


def test_a_huge_jpeg_is_not_copied_into_the_report(provenance, tmp_path, monkeypatch):
    monkeypatch.setattr(media, "_LARGEST_COPY", 10**6)
    assert provenance(JPEG + bytes(10**6))["credentials"] == "none"
    assert (tmp_path / "out/report.html").stat().st_size < 10**6
