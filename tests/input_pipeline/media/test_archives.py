import io
import json
import os
import random
import stat
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from skimage import data

import magjax
import magjax_check
from forensics_base.errors import UsageError
from forensics_core import command
from input_pipeline.media import archives
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.video import SUFFIXES
from magjax_check.main import main
from tests.forensics_core.test_runner import contents, ctrl_c, red, stopping, written  # noqa: F401
from tests.magjax.commands.test_detect import Page
from tests.qnetjax.video.scenes import film, scene

pytestmark = pytest.mark.filterwarnings("ignore:Duplicate name")
PIXELS = np.ascontiguousarray(data.coffee()[100:164, 200:296])
A, B, C = (encode(np.roll(PIXELS, shift, 1), "JPEG") for shift in (0, 20, 40))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            archive.writestr(
                name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name), content, method
            )
    return file.getvalue()


def patched(archive, offset, value):
    """Overwrites a field of the first member's entry in a ZIP's directory."""
    at = struct.unpack("<I", archive[-6:-2])[0] + offset
    return archive[:at] + value + archive[at + len(value) :]


def picture(content, filter="DCTDecode", size=(96, 64)):
    fields = f"/Subtype/Image/Width {size[0]}/Height {size[1]}/ColorSpace/DeviceRGB/BitsPerComponent 8"
    return stream(f"{fields}/Filter[/{filter}]", content)


def stream(fields, content):
    return f"<<{fields}/Length {len(content)}>>stream\n".encode() + content + b"\nendstream"


def pdf(*pictures, stamp=None, trailer=""):
    """Writes a page by hand, so that the reader is not tested against itself."""
    names = "".join(f"/P{n} {n + 6} 0 R" for n in range(len(pictures)))
    drawing = "".join(f"q 50 0 0 50 0 0 cm /P{n} Do Q " for n in range(len(pictures)))
    notes = "/Annots[<</Subtype/Stamp/Rect[9 9 59 59]/AP<</N 5 0 R>>>>]" if stamp else ""
    resources = f"/Resources<</XObject<<{names}>>>>"
    page = f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R{resources}{notes}>>"
    form = f"/Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</S {len(pictures) + 6} 0 R>>>>"
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>", page.encode()]
    objects += [stream("", drawing.encode()), stream(form, b"/S Do"), *pictures, stamp or b"null"]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + f"trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode()


def unpack(content, name="case.zip"):
    """Returns each member's bytes or fault, and those that are passed over, by name within the file."""
    Path(name).write_bytes(content)
    inputs, passed_over = archives.Unpacker(Path("copies"), SUFFIXES).unpack(name)
    found = {
        each.name.removeprefix(f"{name}/"): each.fault or Path(each.path).read_bytes() for each in inputs
    }
    assert len(found) == len(inputs)
    return found, {key.removeprefix(f"{name}/"): why for key, why in passed_over.items()}


def test_each_member_gets_the_bare_files_result_and_nothing_is_dropped():
    clip = film(Path("bare/c.mp4"), [scene()] * 3).read_bytes()
    Path("bare/a.jpg").write_bytes(A)
    Path("bare/b.jpg").write_bytes(B)
    inner = {"doc.pdf": pdf(picture(B)), "clip": clip, "words.pdf": pdf()}
    members = {"a.jpg": A, "cut.jpg": A[:300], "_chat.txt": "Hello", "in.zip": zipped(inner), "x/": ""}
    Path("in").mkdir()
    Path("in/case.zip").write_bytes(zipped(members | {"__MACOSX/._a.jpg": "?"}))
    Path("in/words.pdf").write_bytes(pdf())
    assert main([os.path.abspath("in"), "--out=out", "--checks=noi,provenance"]) == 1
    text = Path("out/results.json").read_text()
    found = json.loads(text.replace(os.path.abspath("in") + "/", ""))
    cut = found["results"].pop(1)
    assert cut["path"] == "case.zip/cut.jpg" and cut["error"].startswith("case.zip/cut.jpg ")
    names = ["case.zip/a.jpg", "case.zip/in.zip/doc.pdf/page-1-picture-1.jpg", "case.zip/in.zip/clip"]
    assert [result.pop("path") for result in found["results"]] == names
    bare = magjax_check.check("bare", "bare_out", checks="noi,provenance")
    for ours, theirs in zip(found["results"], bare, strict=True):
        if "noi" in theirs["findings"]:
            maps = [each["findings"]["noi"].pop("map") for each in (ours, theirs)]
            assert Path("out", maps[0]).read_bytes() == Path("bare_out", maps[1]).read_bytes()
        assert ours | {"path": theirs["path"]} == theirs
    assert found["passed_over"] == {
        "case.zip/_chat.txt": "It is not a photo or video.",
        "case.zip/in.zip/words.pdf": "It holds no photo or video.",
        "words.pdf": "It holds no photo or video.",
    }
    page = Page(Path("out")).text
    assert all(f"in/{name}" in page for name in [*names, "case.zip/_chat.txt"])
    assert ".magjax" not in text + page and os.getcwd() not in page
    assert not Path("out/.magjax/unpacked").exists()


def test_a_file_with_nothing_to_judge_says_so():
    Path("in").mkdir()
    Path("in/words.pdf").write_bytes(pdf())
    Path("notes.txt").write_text("from a reader\n" * 500)
    Path("cut.zip").write_bytes(zipped({"a.jpg": A})[:-30])
    paths = ["in/words.pdf", "notes.txt", "cut.zip"]
    for results in magjax_check.check(paths, "a", checks="noi"), magjax.detect(paths, "b", red):
        words, notes, cut = (result["error"] for result in results)
        assert words == "in/words.pdf holds no photo or video." and cut.startswith("cut.zip is damaged")
        assert notes == "notes.txt is not a photo or video."
    with pytest.raises(UsageError, match=r"words\.pdf: It holds no photo"):
        magjax.detect("in", "c", red)


def test_a_stopped_run_leaves_no_copy_and_resumes(monkeypatch):
    Path("case.zip").write_bytes(zipped({"a.jpg": A, "b.jpg": B, "c.jpg": C}))
    failing = stopping(red, 2)
    failing.__name__ = "red"
    with pytest.raises(KeyboardInterrupt):
        magjax.detect("case.zip", "out", failing)
    assert written(Path("out"))["pending"] == ["case.zip/b.jpg", "case.zip/c.jpg"]
    with pytest.raises(UsageError, match="no model nio"):
        magjax.detect("case.zip", "other", "nio")
    assert not Path("out/.magjax/unpacked").exists() and not Path("other").exists()

    Path("out/.magjax/unpacked").mkdir()  # as a killed run leaves it
    Path("out/.magjax/unpacked/000001.jpg").write_bytes(C)
    read, original = [], command.read_photo
    monkeypatch.setattr(command, "read_photo", lambda at: read.append(Path(at).read_bytes()) or original(at))
    magjax.detect("case.zip", "out", red, resume=True)
    Path("case.zip").write_bytes(zipped({"a.jpg": A, "b.jpg": A, "c.jpg": C}))
    magjax.detect("case.zip", "out", red, resume=True)
    assert read == [B, C, A]
    magjax.detect("case.zip", "whole", red)
    assert contents(Path("out")) == contents(Path("whole"))


@pytest.mark.parametrize("seed", range(8))
def test_no_name_decides_where_anything_is_written(seed, tmp_path):
    rng = random.Random(seed)
    pieces = [
        "..",
        "..",
        "/",
        "/",
        "\\",
        ".",
        "a",
        "A",
        "a.jpg",
        "a (2).jpg",
        "in.zip/",
        "C:",
        "CON",
        " ",
        "фото",
    ]
    pieces += [str(tmp_path), "\x1b[2J", "\n", "\u202e", '<b>&"', "x" * 300, "report.html", ".magjax", ".png"]
    names = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(10)]
    names += [*rng.choices(names, k=3), "in.zip/a.jpg"]
    members = [(name, encode(np.full((8, 8, 3), n, np.uint8), "PNG")) for n, name in enumerate(names)]
    Path("deep/down").mkdir(parents=True)
    Path("deep/down/case.zip").write_bytes(zipped([*members, ("in.zip", zipped({"a.jpg": A}))]))
    results = magjax.detect("deep/down/case.zip", "deep/down/out", red)
    paths = [result["path"] for result in results]
    assert len(set(paths)) == len(names) + 1
    assert all(
        os.path.normpath(path).startswith("deep/down/case.zip/") and path.isprintable() for path in paths
    )
    assert [round(255 * result["score"]) for result in results[:-1]] == list(range(len(names)))
    maps = {f"out/maps/case.zip.{n:04}.png" for n in range(1, len(paths) + 1)}
    ours = {
        "out/report.html",
        "out/results.json",
        "out/.magjax/files.jsonl",
        "out/.magjax/magjax_detect.journal",
    }
    assert set(contents(tmp_path)) == {f"deep/down/{name}" for name in {"case.zip", *maps, *ours}}


def test_links_are_not_followed_and_old_encodings_are_read():
    Path("secret.jpg").write_bytes(B)
    link = zipfile.ZipInfo("link.jpg")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    content = zipped([(link, os.path.abspath("secret.jpg")), ("Kxxln.jpg", A), ("Kyln2.jpg", C)])
    found, passed_over = unpack(content.replace(b"Kxxln", "Köln".encode()).replace(b"Kyln2", b"K\x94ln2"))
    assert found == {"Köln.jpg": A, "Köln2.jpg": C} and "is a link" in passed_over["link.jpg"]


@pytest.mark.parametrize(
    ("offset", "value", "words"),
    [(8, b"\1", "is encrypted"), (10, b"\x09", "compressed in a way"), (16, b"1234", "is damaged")],
)
def test_a_member_that_cannot_be_read_is_named_and_costs_no_other(offset, value, words):
    found, _ = unpack(patched(zipped({"a.jpg": A, "b.jpg": B}), offset, value))
    assert found["a.jpg"].startswith("case.zip/a.jpg ") and words in found["a.jpg"] and found["b.jpg"] == B
    assert len(contents(Path("copies"))) == 1


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_is_not_unpacked_past_the_size_that_it_states(method):
    content = zipped({"a.jpg": A + bytes(10**6), "b.jpg": B}, method)
    found, _ = unpack(patched(content, 24, struct.pack("<I", 100)))
    assert "is damaged" in found["a.jpg"] and found["b.jpg"] == B


def test_a_file_past_a_limit_is_refused_before_anything_is_written(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 20)
    many = zipped({f"{n}.jpg": A for n in range(21)})
    understated = many[:-14] + struct.pack("<HH", 1, 1) + many[-10:]
    huge = patched(zipped({"a.jpg": A}), 24, struct.pack("<I", 2 * 10**9))
    large_pictures = pdf(*(picture(bytes([n]), "FlateDecode", (12000, 12000)) for n in range(9)))
    for content, words in (
        (many, "members"),
        (understated, "members"),
        (huge, "1 GB"),
        (large_pictures, "1 GB"),
    ):
        fault = unpack(content)[0]["case.zip"]
        assert words in fault and "limit" in fault and not contents(Path("copies"))


def test_the_limits_hold_for_a_whole_nest(monkeypatch):
    nest = A
    for _ in range(archives.MAX_DEPTH):
        nest = zipped({"x": nest})
    assert unpack(nest)[0] == {"x/x/x/x/x": A}
    found, _ = unpack(zipped({"deep.zip": nest, "b.jpg": B}))
    assert "nested more than 5 deep" in found.pop("deep.zip") and found == {"b.jpg": B}
    monkeypatch.setattr(archives, "MAX_MEMBERS", 5)
    found, _ = unpack(zipped(dict.fromkeys(["1.zip", "2.zip"], zipped({"a.jpg": A, "b.jpg": B}))))
    assert "limit" in found.pop("2.zip") and found == {"1.zip/a.jpg": A, "1.zip/b.jpg": B}


def test_a_pdfs_pictures_are_taken_as_stored():
    lossless, cut = (zlib.compress(each.tobytes()) for each in (PIXELS, PIXELS[:40]))
    pictures = [
        picture(A),
        picture(zlib.compress(B), "FlateDecode/DCTDecode"),
        picture(lossless, "FlateDecode"),
    ]
    pictures += [
        picture(cut, "FlateDecode"),
        picture(A, size=(20000, 20000)),
        picture(A),
        picture(C, size=(9, 9)),
    ]
    document = pypdfium2.PdfDocument(pdf(*pictures, stamp=picture(C)))
    document.new_attachment("sent.jpg").set_data(B)
    document.save(file := io.BytesIO())
    found, passed_over = unpack(file.getvalue(), "a.pdf")
    found = {name.removeprefix("page-1-picture-"): each for name, each in found.items()}
    np.testing.assert_array_equal(read_upright(found.pop("3.png")), PIXELS)
    assert "is damaged" in found.pop("4.png") and "million pixels" in found.pop("5.jpg")
    assert found == {"1.jpg": A, "2.jpg": B, "8.jpg": C, "sent.jpg": B}
    assert list(passed_over.values()) == [
        "It is the same picture as page-1-picture-1.jpg.",
        "It has only 9×9 pixels.",
    ]


@pytest.mark.parametrize("turn", [0, 90])
@pytest.mark.parametrize("matrix", ["96 0 0 64 0 0", "96 0 0 -64 0 64", "0 96 -64 0 64 0", "0 96 64 0 0 0"])
def test_a_pdfs_lossless_picture_is_judged_as_its_page_shows_it(matrix, turn, caplog):
    alpha = np.full((64, 96), 255, np.uint8)
    alpha[:20, :30] = 0
    mask = picture(zlib.compress(alpha.tobytes()), "FlateDecode").replace(b"RGB", b"Gray")
    masked = picture(zlib.compress(PIXELS.tobytes()), "FlateDecode").replace(b"<<", b"<</SMask 7 0 R", 1)
    size = "96 64" if matrix.startswith("96") else "64 96"
    content = pdf(masked, mask).replace(b"99 99]", f"{size}]/Rotate {turn}".encode())
    drawn = stream("", b"q 50 0 0 50 0 0 cm /P0 Do Q q 50 0 0 50 0 0 cm /P1 Do Q ")
    content = content.replace(drawn, stream("", f"{matrix} cm /P0 Do".encode()))
    (found,) = unpack(content, "a.pdf")[0].values()
    shown = pypdfium2.PdfDocument(content)[0].render().to_pil().convert("RGB")
    np.testing.assert_array_equal(read_upright(found), shown)
    assert not caplog.records


def test_a_fill_pattern_is_named_and_a_cut_download_is_explained():
    assert "fill-patterns" in unpack(pdf(picture(A), trailer="/X<</PatternType 1>>"), "a.pdf")[1]
    for name, content in ("a.zip", zipped({"a.jpg": A})), ("a.pdf", pdf(picture(A))):
        assert "cut short" in unpack(content[:500], name)[0][name]


def test_a_short_note_is_no_video():
    Path("note.txt").write_text(note := "I saw it yesterday at the bridge")
    assert unpack(zipped({"a.jpg": A, "note.txt": note}))[1] == {"note.txt": "It is not a photo or video."}
    (result,) = magjax_check.check("note.txt", "out", checks="provenance")
    assert result["error"] == "note.txt is not a photo or video."


def test_an_encrypted_pdf_is_named_as_such():
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<00><00>]"
    assert unpack(pdf(picture(A), trailer=lock), "a.pdf")[0]["a.pdf"].startswith("a.pdf is encrypted.")


def test_credentials_beside_a_member_are_read_with_it():
    Path("case.zip").write_bytes(zipped({"x.c2pa": "broken", "x.jpg": A, "y.jpg": A, "z.c2pa": "alone"}))
    for name, content in ("x.c2pa", b"broken"), ("x.jpg", A):
        Path(name).write_bytes(content)
    x, y, bare = (
        r["findings"] for r in magjax_check.check(["case.zip", "x.jpg"], "out", checks="provenance")
    )
    assert x == bare != y and list(written(Path("out"))["passed_over"]) == ["case.zip/z.c2pa"]
