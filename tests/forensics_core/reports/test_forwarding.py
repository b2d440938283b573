"""A report that is passed on must not say where its files come from."""

import base64
import io
import json
import os
import re

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

import magjax
import magjax_check
import qnetjax
from forensics_core import runner
from forensics_core.reports.pages import PathShortener
from input_pipeline.media.images import encode, read_upright
from tests.forensics_core.test_runner import contents, red, stopping
from tests.magjax.commands.test_detect import PIXELS, Page, save
from tests.support import ROOT

MODELS = ROOT / "tests/promises/release_1/exports"
OWNER, SERIAL, POSITION, FOLDER = "Ingrid Whistle", "SN77XQ1234", "+48.8577+002.2950/", "from Ingrid_W"
COMMANDS = {
    "magjax-check": (magjax_check.check, {"checks": "noi,provenance"}),
    "magjax detect": (magjax.detect, {"model": MODELS / "MAG"}),
    "magjax retouch": (magjax.retouch, {"model": MODELS / "MAG"}),
    "magjax translate": (magjax.translate, {"model": MODELS / "CycleGAN"}),
    "qnetjax detect": (qnetjax.detect, {"model": MODELS / "video", "cropped": True, "draw": True}),
    "qnetjax filter": (qnetjax.filter_faces, {"model": MODELS / "Q-Net", "cropped": True}),
}


@pytest.fixture
def inbox(tmp_path):
    folder, exif = tmp_path / FOLDER / "inbox", Image.Exif()
    folder.mkdir(parents=True)
    exif.update({ExifTags.Base.Artist: OWNER, ExifTags.Base.Orientation: 6})
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.BodySerialNumber] = SERIAL
    (folder / "a.jpg").write_bytes(encode(PIXELS[:32, :48], "JPEG", exif=exif) + OWNER.encode())
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", OWNER)
    save(folder / "sub/b.png", PIXELS[:32, :48], pnginfo=text)
    with av.open(folder / "c.mp4", "w") as video:
        video.metadata.update(artist=OWNER, location=POSITION)
        stream = video.add_stream("libx264", 5, width=48, height=32)
        for _ in range(3):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(PIXELS[:32, :48].copy(), "rgb24")))
        video.mux(stream.encode())
    (folder / "empty.jpg").touch()
    (folder / "notes.txt").touch()
    return folder


def embedded(content):
    return [base64.b64decode(each) for each in re.findall(rb";base64,([\w+/=]+)", content)]


def forwarded(out):
    """Every byte of the report and its attachments, with their names, and with base64 decoded."""
    files = {name: content for name, content in contents(out).items() if name.startswith("report")}
    return b"\n".join([*map(os.fsencode, files), *files.values(), *embedded(b"\n".join(files.values()))])


@pytest.mark.parametrize("name", COMMANDS)
def test_no_report_holds_a_private_detail_and_no_copy_stays(name, inbox, tmp_path):
    (command, flags), out = COMMANDS[name], tmp_path / FOLDER / "out"
    results = command(inbox, out, **flags)
    assert results[0]["path"] == f"{inbox}/a.jpg" and "inbox/sub/b.png" in Page(out).text
    assert "inbox/empty.jpg is empty" in Page(out).text and "inbox/notes.txt" in Page(out).text
    for secret in OWNER, SERIAL, "48.8577", "Ingrid", tmp_path, ROOT:
        assert os.fsencode(secret) not in forwarded(out)
    hidden = b"".join(path.read_bytes() for path in (out / ".magjax").iterdir())
    assert b"base64" not in hidden and OWNER.encode() not in hidden
    assert {path.suffix for path in (out / ".magjax").iterdir()} == {".jsonl", ".journal"}


def test_attachments_and_their_names_give_nothing_away(inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_ROOM", 0)
    paths = inbox / "a.jpg", inbox / "c.mp4", save(tmp_path / "elsewhere/a.jpg")
    magjax_check.check(paths, tmp_path / "out", checks="provenance")
    assert len(list((tmp_path / "out/report_files").iterdir())) == 4
    assert not re.search(rb"Ingrid|SN77|48\.8577|elsewhere|inbox", forwarded(tmp_path / "out"))
    assert "a.jpg (2)" in Page(tmp_path / "out").text


def test_a_copy_has_the_files_own_pixels_and_the_report_says_what_it_leaves_out(inbox, tmp_path):
    magjax_check.check(inbox / "a.jpg", tmp_path / "out", checks="provenance")
    copy = embedded((tmp_path / "out/report.html").read_bytes())[-1]
    np.testing.assert_array_equal(read_upright(copy), read_upright(inbox / "a.jpg"))
    assert Image.open(io.BytesIO(copy)).format == "JPEG"
    assert (
        "a serial number" in Page(tmp_path / "out").text
        and "give a source away" not in Page(tmp_path / "out").text
    )


def test_the_originals_are_put_in_on_request_under_a_banner(inbox, tmp_path):
    out = tmp_path / "out"
    magjax_check.check(inbox, out, checks="provenance", with_originals=True)
    assert all(words in Page(out).text for words in ("give a source away", OWNER, SERIAL, f"{inbox}/a.jpg"))
    assert all((inbox / name).read_bytes() in forwarded(out) for name in ("a.jpg", "c.mp4"))
    with pytest.raises(magjax.UsageError, match="it had --with_originals"):
        magjax_check.check(inbox, out, checks="provenance", resume=True)


def test_a_finished_run_resumes_from_the_pictures_in_its_report(inbox, tmp_path):
    out, calls = tmp_path / "out", []

    def counted(pixels):
        calls.append(1)
        return red(pixels)

    with pytest.raises(KeyboardInterrupt):
        magjax.detect(inbox, out, stopping(counted, 2))
    magjax.detect(inbox, out, stopping(counted, 0), resume=True)
    assert len(calls) == 2 and not (out / ".magjax/pictures").exists()
    save(inbox / "new.png")
    magjax.detect(inbox, out, stopping(counted, 0), resume=True)
    assert len(calls) == 3
    magjax.detect(inbox, tmp_path / "whole", stopping(red, 0))
    assert contents(out) == contents(tmp_path / "whole")
    (out / "report.html").unlink()
    magjax.detect(inbox, out, stopping(counted, 0), resume=True)
    assert len(calls) == 6 and contents(out) == contents(tmp_path / "whole")


def test_faces_that_the_last_report_did_not_show_are_cropped_again(inbox, tmp_path, monkeypatch):
    flags = {"model": MODELS / "Q-Net", "cropped": True}
    with monkeypatch.context() as patch:
        patch.setattr("qnetjax.scoring._MOST_SHOWN", 1)
        qnetjax.score(inbox, tmp_path / "out", **flags)
    qnetjax.score(inbox, tmp_path / "out", resume=True, **flags)
    qnetjax.score(inbox, tmp_path / "whole", **flags)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_release_2s_saved_copies_are_deleted_and_its_run_is_done_again(inbox, tmp_path):
    (hidden := tmp_path / "out/.magjax").mkdir(parents=True)
    for name in "magjax_detect", "magjax-check":
        head = json.dumps({"version": 2, "settings": {}, "model": ""})
        (hidden / f"{name}.journal").write_text(f"\n{head}\ndata:image/jpeg;base64,AAAA")
    assert len(magjax.detect(inbox, tmp_path / "out", red, resume=True)) == 3
    assert not any(b"base64" in path.read_bytes() for path in hidden.iterdir())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/tmp/my case/in/a/x.jpg is damaged.", "in/a/x.jpg is damaged."),
        (
            "It failed on '/tmp/my case/in/x.jpg', as on ../../bob/y.png.",
            "It failed on 'in/x.jpg', as on y.png.",
        ),
        ("cases/z.jpg", "cases/z.jpg"),
        (f"{os.getcwd()}/cases/z.jpg", "cases/z.jpg"),
        ("Make room in /tmp/alice/cache.", "Make room in cache."),
        ("From /r/pics, and/or https://example.org/a/b.", "From /r/pics, and/or https://example.org/a/b."),
    ],
)
def test_a_path_starts_at_its_argument(text, shown):
    assert PathShortener(["/tmp/my case/in/", "../../bob/y.png", "cases"])(text) == shown
