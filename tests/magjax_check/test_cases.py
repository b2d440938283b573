"""The cases of `--serve`, without the server: what is checked when, what is kept, and what is gone."""

import gc
import io
import json
import os
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest

from forensics_core.checking import ProvenanceCheck
from input_pipeline.media.images import encode
from input_pipeline.media.video import Frames
from magjax_check.cases import FILE, ORIGINAL, Cases
from magjax_check.casework import Casework, CheckUploads
from tests.magjax.commands.test_detect import save
from tests.qnetjax.video.scenes import film, scene
from tests.support import photo

PNG = encode(photo()[::8, ::8], "PNG")


class Desk:
    """One start of the program, with its first case."""

    def __init__(self, folder, with_originals=False, **flags):
        command = CheckUploads.from_flags("provenance", None, None, None, **flags)
        self.work = Casework(command, with_originals)
        self.cases = Cases(folder, bool(command.archives), self.work.settings)
        self.case = next(iter(self.cases.by_token.values()), None) or self.cases.new()

    def drop(self, name, content=PNG, role=FILE):
        received = self.case.scratch()
        received.write_bytes(content)
        return self.case.add(name, role, received).number

    def finish(self):
        while self.work.step(self.case):
            pass
        return self.states()

    def states(self):
        return {file["name"]: file["state"] for file in self.case.status()["files"]}

    def results(self):
        return {result["path"]: result for result in self.work.results(self.case)["results"]}

    def report(self):
        return "".join(self.work.report(self.case))

    def holds(self, word):
        """Whether the word is in the downloads, or in the name or content of any file on the disk."""
        paths = list(self.case.folder.parent.rglob("*"))
        contents = [path.read_bytes() for path in paths if path.is_file()]
        texts = [*map(str, paths), self.report(), json.dumps(self.results())]
        return any(word.encode() in each for each in contents) or any(word in each for each in texts)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def checked(monkeypatch):
    """The names of the files that were checked."""
    names, check = [], ProvenanceCheck.__call__

    def noting(self, media, job):
        names.append(Path(job.path).name.partition("-")[2])
        return check(self, media, job)

    monkeypatch.setattr(ProvenanceCheck, "__call__", noting)
    return names


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_each_file_is_checked_once_and_a_report_that_lacks_one_says_so(desk, checked, tmp_path):
    for name in "a.png", "<b>.png":
        desk.drop(name)
    desk.work.step(desk.case)
    assert desk.states() == {"a.png": "done", "<b>.png": "waiting"} and list(desk.results()) == ["a.png"]
    assert desk.work.results(desk.case)["pending"] == ["<b>.png"]
    assert "still to be checked: &lt;b&gt;.png" in desk.report()
    for name in "A.PNG", "../one/a.png", "two\\a.png":
        desk.drop(name)
    assert list(desk.finish()) == ["a.png", "<b>.png", "A (2).PNG", "one/a.png", "two/a.png"]
    assert len(checked) == 5 and desk.work.results(desk.case)["complete"]
    assert "incomplete" not in desk.report() and str(tmp_path) not in desk.report() + str(desk.results())


def test_a_late_sidecar_counts_until_it_is_removed(desk):
    def credentials():
        desk.finish()
        return [result["findings"]["provenance"]["credentials"] for result in desk.results().values()]

    desk.drop("one/a.png"), desk.drop("two/a.png")
    assert credentials() == ["none", "none"]
    sidecar, _ = desk.drop("one/a.c2pa", b"damaged"), desk.drop("other.c2pa", b"damaged")
    assert list(desk.states().values()) == ["waiting", "done", "done", "failed"]
    assert credentials() == ["invalid", "none"]
    desk.case.remove(sidecar)
    assert credentials() == ["none", "none"]


@pytest.mark.parametrize("when", ["waiting", "checking", "done"])
def test_a_removed_file_is_gone_for_good(desk, tmp_path_factory, monkeypatch, when):
    clip = film(tmp_path_factory.mktemp("clip") / "a.mp4", [scene()] * 10, rate=5).read_bytes()
    number, _ = desk.drop("secret.mp4", clip), desk.drop("a.png")
    read, frames = [], Frames.__iter__

    def removing(self):
        for frame in frames(self):
            read.append(desk.states()["secret.mp4"])
            if len(read) == 3 and when == "checking":
                desk.case.remove(number)
            yield frame

    monkeypatch.setattr(Frames, "__iter__", removing)
    if when != "waiting":
        desk.finish()
    assert desk.holds("secret") == (when != "checking")
    desk.case.remove(number)
    assert desk.finish() == {"a.png": "done"} and not desk.holds("secret") and not desk.holds("video/mp4")
    assert read == ["checking"] * {"waiting": 0, "checking": 3, "done": 10}[when]


def test_the_members_of_a_zip_are_files_of_their_own(desk):
    members = {"a.png": PNG, "a.c2pa": b"damaged", "../secret.png": PNG, "chat.txt": b"hello"}
    (
        desk.drop("case.zip", zipped(members)),
        desk.drop("cut.zip", zipped(members)[:99]),
        desk.drop("x.txt", b"x"),
    )
    assert desk.finish() == {
        "x.txt": "failed",
        "case.zip/a.png": "done",
        "case.zip/a.c2pa": "done",
        "case.zip/secret.png": "done",
        "case.zip/chat.txt": "passed over",
        "cut.zip": "failed",
    }
    results = desk.results()
    assert results["x.txt"]["error"] == "x.txt is not a photo or video."
    assert results["cut.zip"]["error"].startswith("cut.zip is damaged")
    assert results["case.zip/a.png"]["findings"]["provenance"]["credentials"] == "invalid"
    desk.case.remove(next(n for n, each in desk.case.uploads.items() if "secret" in each.name))
    assert not desk.holds("secret") and "case.zip/chat.txt" in desk.report()


def test_an_original_costs_only_the_comparison_and_leaves_no_trace(desk, checked, tmp_path):
    forged = photo().copy()
    forged[300:420, 60:180] = np.rot90(photo("coffee.png")[100:220, 250:370])
    desk.drop("forged.png", encode(forged, "PNG"))
    desk.finish()
    secret = desk.drop("mine.zip", zipped({"secret.png": encode(photo(), "PNG")}), ORIGINAL) + 2
    desk.drop("other.png", encode(photo("chelsea.png"), "PNG"), ORIGINAL)
    assert set(desk.finish().values()) == {"done"} and checked == ["forged.png"]
    (result,) = desk.results().values()
    found = result["findings"]["comparison"]
    assert found["flagged"] and found["matches"][0]["path"] == "mine.zip/secret.png"
    assert "mine.zip/secret.png" in desk.report() and str(tmp_path) not in desk.report() + str(result)
    assert Desk(tmp_path).results() == desk.results()
    desk.case.remove(secret)
    assert "secret" not in desk.report()
    desk.finish()
    assert not desk.holds("secret") and not desk.results()["forged.png"]["findings"]["comparison"]["flagged"]


def test_a_deleted_case_leaves_no_index_in_memory(desk):
    desk.drop("mine.png", role=ORIGINAL)
    desk.finish()
    archive = weakref.ref(desk.work._comparison(desk.case)[0])
    desk.cases.delete(desk.case)
    del desk.case
    gc.collect()
    assert archive() is None


def test_a_download_does_not_say_where_the_archive_lies(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    desk = Desk(tmp_path, against=save(tmp_path / "archive/old.png", photo()).parent)
    desk.drop("a.png", encode(photo(), "JPEG"))
    assert desk.finish() == {"a.png": "done"}
    assert desk.results()["a.png"]["findings"]["comparison"]["matches"][0]["path"] == "archive/old.png"
    assert "archive/old.png" in desk.report() and str(tmp_path) not in desk.report()


def test_a_case_goes_on_after_a_restart_and_is_redone_under_other_flags(desk, checked, tmp_path):
    desk.case.rename("Flood")
    desk.drop("a.png"), desk.drop("b.png")
    desk.work.step(desk.case)
    for left in (
        desk.case.scratch(),
        desk.case.folder / "uploads/secret.png",
    ):  # as a killed server leaves them
        left.write_text("secret")
    again = Desk(tmp_path)
    assert (again.case.token, again.case.title) == (desk.case.token, "Flood") and not again.holds("secret")
    assert again.states() == {"a.png": "done", "b.png": "waiting"} and "data:image/png" in again.report()
    assert set(again.finish().values()) == {"done"} and checked == ["a.png", "b.png"]
    assert set(Desk(tmp_path, with_originals=True).states().values()) == {"waiting"}
    again.cases.delete(again.case)
    assert not os.listdir(tmp_path)


def test_version_1_opens_and_a_newer_case_is_left_alone(tmp_path):
    for folder, version in ("one", 1), ("newer", 2):
        case = {"version": version, "token": folder, "name": "", "opened": "2026-01-02T03:04:05", "added": 7}
        file = {
            "number": 7,
            "name": "d/a.png",
            "role": "file",
            "stored": "0-a.png",
            "fault": None,
            "source": 6,
        }
        files = {"case.json": json.dumps(case).encode(), "files/7.json": json.dumps(file).encode()}
        for name, content in (files | {"uploads/0-a.png": PNG}).items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_bytes(content)
    desk = Desk(tmp_path)
    assert desk.finish() == {"d/a.png": "done"} and [each["title"] for each in desk.cases.listed()] == ["d"]
    assert "Upgrade magjax" in desk.cases.unread[0] and (tmp_path / "newer/uploads/0-a.png").exists()


def test_a_file_that_kept_killing_the_server_is_given_up(desk):
    (desk.case.scratch().parents[1] / f"tries-{desk.drop('huge.png')}").write_text("...")
    desk.drop("a.png")
    assert desk.finish() == {"huge.png": "failed", "a.png": "done"} and "died 3 times" in desk.report()
