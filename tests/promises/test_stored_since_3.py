"""What release 3 added to the things that users store."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

import magjax_check
from magjax_check.cases import Cases
from magjax_check.comparison import archive
from tests.promises import record
from tests.promises.test_stored import assert_still_holds
from tests.support import logged

RELEASES = sorted(Path(__file__).parent.glob("release_*"), key=lambda path: int(path.name.split("_")[1]))[2:]


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def read(path):
    return json.loads(Path(path).read_bytes())


def test_an_onnx_export_gives_the_results_that_it_gave():
    record.use("MAG", "exports/MAG-onnx", "now")
    assert_still_holds(read("now/results.json"), read("results/MAG-onnx/results.json"))


def test_lines_of_scores_keep_their_fields():
    (now,), then = record.scores_only("now"), read("results/scores_only/results.jsonl")
    assert_still_holds(now, then | {"stamp": now["stamp"]})


def test_an_archives_index_finds_its_photo(monkeypatch):
    """The stored points are searched, so the photo must not be indexed again."""
    (opened,) = archive.Archive.in_cache(["photo.png"])
    opened.index_file.parent.mkdir(parents=True, exist_ok=True)
    key = os.fsencode(Path("photo.png").resolve())
    with closing(sqlite3.connect(shutil.copy("index.sqlite", opened.index_file))) as index, index:
        index.execute("UPDATE files SET file = ?, stamp = ?", (key, archive._stamp("photo.png")))
        index.execute("UPDATE pictures SET file = ?", (key,))
    monkeypatch.delattr(archive, "_read_points")
    Image.open("photo.png").save("copy.jpg", quality=90)
    (result,) = magjax_check.check("copy.jpg", "now", checks="provenance", against="photo.png")
    assert [match["path"] for match in result["findings"]["comparison"]["matches"]] == ["photo.png"]


def test_a_kept_case_has_its_files_and_their_findings():
    work = record.casework()
    kept = Cases(Path("cases"), False, dict.fromkeys(work.settings, "of a later release"))
    (case,) = kept.by_token.values()
    assert case.title == "Café photos" and not kept.unread
    uploads = [(each.name, each.role, case.path(each).read_bytes()) for each in case.uploads.values()]
    photo = Path("photo.png").read_bytes()
    assert uploads == [("tip/a.png", "file", photo), ("wire.png", "original", photo)]
    then = json.loads(  # Git does not keep the time at which a file was modified.
        Path("results/case.json").read_bytes(),
        object_hook=lambda fields: {key: fields[key] for key in fields if key != "modified"},
    )
    assert_still_holds(json.loads(json.dumps(record.finished(work, case))), then)


def test_a_reproduction_resumes_from_its_scores_or_its_run():
    record.replace_in_records("reproduction", "FOLDER", Path("reproduction").resolve())
    then, run = read("reproduction/metrics.json"), Path("reproduction/runs/without/0")
    steps = logged(run)
    assert not record.reproduce("reproduction")["failed"]
    assert_still_holds(read("reproduction/metrics.json"), then)
    (scores := Path("reproduction/scores/without/0.json")).unlink()
    assert not record.reproduce("reproduction")["failed"]
    assert read(scores)["sets"] and logged(run) == steps
