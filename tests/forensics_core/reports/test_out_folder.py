import errno
import shutil
import time

import pytest

from forensics_base import progress
from forensics_base.errors import UsageError
from forensics_core.reports.out_folder import REPORT_FILES, OutFolder
from tests.support import ROOT

NAMES = (*REPORT_FILES, "maps")


def write(out, files, names=NAMES):
    with OutFolder(out, names) as folder:
        for name, text in files.items():
            (folder.draft / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.draft / name).write_text(text)


def shown(out):
    files = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(".magjax/")}


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path, {"report.html": "1", "results.json": "1", "maps/a/x.png": "1", "maps/edited.png": "1"})
    write(tmp_path, {"report.html": "2", "drawn/x.png": "2"}, (*REPORT_FILES, "drawn"))
    assert set(shown(tmp_path)) == {"report.html", "maps/a/x.png", "maps/edited.png", "drawn/x.png"}
    for name in "maps/mine.png", "maps/edited.png":
        (tmp_path / name).write_text("mine")
    write(tmp_path, {"report.html": "3", "maps/y.png": "3"})
    theirs = {"maps/mine.png": "mine", "maps/edited.png": "mine", "drawn/x.png": "2"}
    assert shown(tmp_path) == theirs | {"report.html": "3", "maps/y.png": "3"}
    assert not (tmp_path / "maps/a").exists()


@pytest.mark.parametrize("name", ["report.html", "results.json", "maps", "maps/a", "maps/a/x.png"])
@pytest.mark.parametrize("text", ["mine", "[1]", '{"version": 1, "model": "m", "results": [{"a": 1}]}'])
def test_someone_elses_file_is_refused_by_name(tmp_path, name, text):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=f"{name} would be overwritten"):
        write(tmp_path, {"report.html": "1", "maps/a/x.png": "1"})
    assert shown(tmp_path) == {name: text} and not (tmp_path / ".magjax").exists()


def test_a_failed_run_costs_nothing_and_leaves_nothing(tmp_path):
    write(tmp_path / "old", {"report.html": "1"})
    for out in tmp_path / "old", tmp_path / "new/out":
        with pytest.raises(ZeroDivisionError), OutFolder(out, NAMES) as folder:
            (folder.draft / "report.html").write_text("half")
            raise ZeroDivisionError
    assert shown(tmp_path / "old") == {"report.html": "1"} and not (tmp_path / "new").exists()


def test_a_folder_in_use_or_not_writable_is_refused(tmp_path, monkeypatch):
    with OutFolder(tmp_path, NAMES) as first:
        (first.draft / "report.html").write_text("1")
        with pytest.raises(UsageError, match="Another command is using"):
            write(tmp_path, {"report.html": "2"})
    assert shown(tmp_path) == {"report.html": "1"}
    with pytest.raises(UsageError, match="cannot be written"):
        write(tmp_path / "report.html/out", {})

    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    with pytest.raises(UsageError, match="the disk is full"):
        write(tmp_path, {})


@pytest.mark.parametrize("name", ["MAG", "CycleGAN", "evaluate"])
def test_release_1s_output_is_never_overwritten(tmp_path, name):
    out = shutil.copytree(ROOT / "tests/promises/release_1/results" / name, tmp_path / "out")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(UsageError, match=r"results\.json would be overwritten.*Move it away"):
        write(out, {"results.json": "new"})
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_a_log_gets_a_line_now_and_then_and_no_bar(capsys, monkeypatch):
    assert list(progress.progress(range(1000), 1000)) == list(range(1000))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "FIRST_LINE", 0.05)
    with progress.progress_bar(10, "Reading", initial=3) as bar:
        bar.update()
        bar.set_postfix(loss=1)
        time.sleep(0.5)
    text = capsys.readouterr().err
    assert "\r" not in text and 1 <= text.count("\n") <= 4 and "Reading" in text and "4/10" in text
