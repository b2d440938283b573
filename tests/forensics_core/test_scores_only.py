"""`--scores_only` and `--from_list`."""

import json
import os
import signal
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest

import magjax
import magjax_check
from forensics_base.errors import UsageError
from forensics_core import command
from input_pipeline.media.tables import read_paths
from input_pipeline.media.video import write_video
from magjax.main import main
from tests.forensics_core.test_runner import contents, ctrl_c, out, photos, read, stopping  # noqa: F401
from tests.magjax.commands.test_detect import PIXELS, save
from tests.support import start

# ruff: noqa: F811


def lines(out, name="results.jsonl"):
    return [json.loads(line) for line in (out / name).read_text().splitlines()]


def test_each_line_is_the_usual_result_without_its_map(photos, out, tmp_path, capsys):
    (photos / "empty.jpg").touch()
    (photos / "notes.txt").write_text("notes")
    with zipfile.ZipFile(photos / "case.zip", "w") as archive:
        archive.write(photos / "a.png", "inner.png")
    usual = magjax.detect(photos, tmp_path / "usual", "noi")
    twice = str(photos), str(photos / "a.png"), str(photos / "case.zip")
    assert main(["detect", *twice, "--model=noi", f"--out={out}", "--scores_only"]) == 1
    assert f"See {out / 'results.jsonl'}" in capsys.readouterr().out
    assert contents(out).keys() == {"results.jsonl", "passed_over.jsonl"}
    assert [{k: line[k] for k in usual[0]} for line in lines(out)] == [r | {"map": None} for r in usual]
    assert [line["path"] for line in lines(out, "passed_over.jsonl")] == [f"{photos}/notes.txt"]


def test_a_video_that_is_cut_short_says_so_and_leaves_no_copy(tmp_path, out):
    write_video(tmp_path / "whole.mp4", ((n / 5, np.roll(PIXELS[:64, :64], n, 0)) for n in range(40)))
    import av

    with av.open(tmp_path / "whole.mp4") as whole, av.open(tmp_path / "clip.mkv", "w") as copy:
        stream = copy.add_stream_from_template(whole.streams.video[0])
        for packet in filter(lambda packet: packet.size, whole.demux()):
            packet.stream = stream
            copy.mux(packet)
    os.truncate(tmp_path / "clip.mkv", 2 * (tmp_path / "clip.mkv").stat().st_size // 3)
    (usual,) = magjax_check.check(tmp_path / "clip.mkv", tmp_path / "usual", checks="provenance")
    streamed = magjax_check.check(tmp_path / "clip.mkv", out, checks="provenance", scores_only=True)
    assert usual["error"] and len(streamed) == 1 and streamed[-1].items() >= usual.items()
    assert contents(out).keys() == {"results.jsonl"}


def test_resuming_does_what_is_left_failed_or_changed(photos, out, read, monkeypatch, caplog):
    (photos / "0.jpg").touch()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(command, "read_photo", stopping(command.read_photo, 5))
        magjax.detect(photos, out, "noi", scores_only=True)
    assert len(lines(out)) == 4 and "4 of 5 files" in caplog.text
    save(photos / "b.png", PIXELS[:40, :40])
    read.clear()
    resumed = list(magjax.detect(photos, out, "noi", scores_only=True, resume=True))
    assert read == ["0", "b", "d"]
    afresh = magjax.detect(photos, out, "noi", scores_only=True)
    assert sorted(resumed, key=lambda result: result["path"]) == list(afresh)
    with pytest.raises(UsageError, match="it had --model=noi"):
        magjax.detect(photos, out, "dct", scores_only=True, resume=True)


def test_resuming_with_other_files_adds_them(photos, out):
    magjax.detect(photos / "a.png", out, "noi", scores_only=True)
    (photos / "b.c2pa").touch()
    results = magjax.detect([photos / "b.png", photos / "b.c2pa"], out, "noi", scores_only=True, resume=True)
    assert [Path(result["path"]).name for result in results] == ["a.png", "b.png"] and len(results) == 2


def test_a_killed_run_resumes_past_a_line_that_was_cut_off(photos, out, read):
    script = f"""
import signal, magjax, forensics_core.command as command
read = command.read_photo
command.read_photo = lambda path: signal.raise_signal(signal.SIGKILL) if path[-5] == "d" else read(path)
magjax.detect({str(photos)!r}, {str(out)!r}, "noi", scores_only=True)
"""
    process = start("-c", script)
    assert process.wait() == -signal.SIGKILL, process.stderr.read()
    os.truncate(out / "results.jsonl", (out / "results.jsonl").stat().st_size - 20)
    magjax.detect(photos, out, "noi", scores_only=True, resume=True)
    assert read == ["c", "d"] and [Path(line["path"]).stem for line in lines(out)] == list("abcd")


def test_neither_kind_of_run_touches_the_others_files_or_an_edited_one(photos, out):
    magjax.detect(photos, out, "noi")
    report = contents(out)
    magjax.detect(photos, out, "noi", scores_only=True)
    assert contents(out).items() > report.items()
    with (out / "results.jsonl").open("a") as file:
        file.write("my note")
    with pytest.raises(UsageError, match="would be overwritten"):
        magjax.detect(photos, out, "noi", scores_only=True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["detect", "--second_opinions"], "leave --second_opinions out"),
        (["detect", "--with_originals"], "leave --with_originals out"),
        (["retouch", "--model=shipped"], "no scores"),
    ],
)
def test_flags_that_ask_for_pictures_are_refused(words, cause, photos, out, refused):
    assert cause in refused(*words, photos, f"--out={out}", "--scores_only")


@pytest.mark.parametrize("scores_only", [False, True])
def test_a_missing_file_of_a_list_costs_only_itself(scores_only, photos, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("empty").mkdir()
    Path("list.txt").write_text("in/b.png\nin/gone.png\nempty\nin\n")
    results = magjax.detect([], out, "noi", from_list="list.txt", scores_only=scores_only)
    assert [Path(result["path"]).stem for result in results] == ["b", "gone", "a", "c", "d"]
    assert [result["error"] for result in results if result["error"]] == ["in/gone.png does not exist."]


NAMES = ["a.jpg", "фото 1.jpg", "b, c.jpg", "café.jpg", "#1.jpg", "#gone.mp4"]
QUOTED = [f'"{name}"' for name in NAMES]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\ufeff" + "\r\n".join(NAMES) + "\r\n\r\n",
        "\r".join(f" {name}\t" for name in NAMES),
        "# my files\n#\n" + "\n\n".join(QUOTED),
        "Path\n" + "\n".join(QUOTED[:3]) + "\n\ufeffPath\n" + "\n".join(QUOTED[3:]),
        "label;File Name\n" + "".join(f"1,0;{name}\n" for name in NAMES) + ";\n",
        "id,path,note\n" + "".join(f"7,{name},x\n" for name in QUOTED) + ",,\n",
        "path\n" + "\n".join(NAMES),
        "sep=;\nkind;image_path;note\n" + "".join(f'video;{name};"one\ntwo"\n' for name in NAMES),
        unicodedata.normalize("NFD", "\n".join(NAMES)),
    ],
)
def test_a_list_is_read_as_people_save_it(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES[:-1]:
        Path(name).touch()
    Path("list").write_bytes(text.encode())
    assert list(read_paths("list")) == NAMES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.jpg\n".encode("utf-16"), "line 1, is not UTF-8"),
        ("a.jpg\ncafé.jpg".encode("cp1252"), "line 2, is not UTF-8"),
        (b"elsewhere/a.jpg", "such as elsewhere/a.jpg. Relative paths start at the working directory"),
        (b"", "No path"),
        (b"id,where\n1,a.jpg", "a CSV needs the heading path"),
        (b"image\na.jpg", "may be a heading or the folder ./image"),
    ],
)
def test_a_list_that_cannot_be_used_is_refused_before_any_work(
    content, cause, tmp_path, monkeypatch, refused
):
    monkeypatch.chdir(tmp_path)
    Path("a.jpg").touch()
    Path("image").mkdir()
    Path("list").write_bytes(content)
    assert cause in refused("detect", "--from_list=list", "--model=noi", "--out=out")
    assert not Path("out").exists()
