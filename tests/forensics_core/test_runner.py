import errno
import itertools
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import magjax
from forensics_base.errors import BadFile, UsageError
from forensics_core import command, runner
from magjax.main import main
from magjax.overlays import overlay
from tests.magjax.commands.test_detect import PIXELS, Page, save
from tests.support import start


def contents(out):
    files = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".magjax/")}


def stopping(function, at, stop=lambda: signal.raise_signal(signal.SIGINT)):
    """`function`, with `stop` before its call number `at`."""
    calls = itertools.count(1)

    def wrapped(*arguments, **keywords):
        if next(calls) == at:
            stop()
        return function(*arguments, **keywords)

    return wrapped


def written(out):
    return json.loads((out / "results.json").read_text())


def red(pixels):
    return pixels[..., 0] / 255


def raising(error):
    def stop():
        raise error

    return stop


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell's background jobs ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def photos(tmp_path):
    for index, name in enumerate("abcd"):
        save(tmp_path / f"in/{name}.png", PIXELS[8 * index :][:48, :48])
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def read(monkeypatch):
    """The stems of the photos that were examined."""
    stems, original = [], command.read_photo
    monkeypatch.setattr(command, "read_photo", lambda path: stems.append(path[-5]) or original(path))
    return stems


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_real_signal_loses_nothing(name, photos, out, tmp_path, read):
    script = f"""
import signal, sys, time, magjax.main, forensics_core.command
signal.signal(signal.SIGINT, signal.default_int_handler)
def read(path, read=forensics_core.command.read_photo):
    if path.endswith("c.png"):
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(100)
    return read(path)
forensics_core.command.read_photo = read
sys.exit(magjax.main.main(["detect", {str(photos)!r}, "--model=noi", "--out", {str(out)!r}]))
"""
    process = start("-c", script)
    try:
        assert process.stderr.readline() == "waiting\n"
        with pytest.raises(UsageError, match="Another command is using"):
            magjax.detect(photos, out, "noi")
    finally:
        process.send_signal(getattr(signal, name))
        said = process.communicate()[1]
    if name != "SIGKILL":
        assert process.returncode == 128 + getattr(signal, name)
        assert "2 of 4" in said and "--resume" in said and "Traceback" not in said
        assert not written(out)["complete"] and written(out)["pending"] == [f"{photos}/{n}.png" for n in "cd"]
        assert "incomplete" in Page(out).text and "b.png" in Page(out).text
    assert main(["detect", str(photos), "--model=noi", f"--out={out}", "--resume"]) == 0
    assert read == ["c", "d"]
    magjax.detect(photos, tmp_path / "whole", "noi")
    assert contents(out) == contents(tmp_path / "whole") and written(out)["complete"]


@pytest.mark.parametrize("swallowed", [False, True])
def test_an_interrupt_that_a_library_hides_still_stops(swallowed, photos, out, monkeypatch):
    def stop():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        for _ in range(500 * swallowed):
            time.sleep(0.01)
        slept.append(swallowed)
        raise BadFile("It is damaged.")

    slept = []
    monkeypatch.setattr("forensics_base.interrupts._AGAIN", 0.05)
    with pytest.raises(KeyboardInterrupt):
        magjax.detect(photos, out, stopping(red, 2, stop))
    assert True not in slept and [result["error"] for result in written(out)["results"]] == [None]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_saving_is_not_broken_off_and_the_callers_handler_is_called_after(photos, out, monkeypatch):
    def mine(*_):
        seen.append(len(written(out)["results"]))

    seen, before = [], signal.signal(signal.SIGTERM, mine)
    add = stopping(runner.Journal.add, 2, lambda: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr(runner.Journal, "add", add)
    try:
        with pytest.raises(SystemExit, match="143"):
            magjax.detect(photos, out, red)
    finally:
        assert signal.signal(signal.SIGTERM, before) is mine
    assert seen == [2]


def test_it_runs_in_a_thread_and_with_nothing_to_resume(photos, out):
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(magjax.detect, photos, out, red, resume=True).result()) == 4


def test_resume_does_what_changed_failed_or_lost_its_output(photos, out, tmp_path, read):
    for name in "ef":
        save(photos / f"{name}.png")
    failing = stopping(red, 1, raising(MemoryError()))
    failing.__name__ = "red"
    assert [bool(result["error"]) for result in magjax.detect(photos, out, failing)] == [True] + [False] * 5
    before = (photos / "b.png").stat()
    save(photos / "b.png", PIXELS[::-1])
    os.utime(photos / "b.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    (out / "maps/c.png.png").unlink()
    (photos / "d.png").unlink()
    (photos / "e.png").touch()
    with (out / ".magjax/magjax_detect.journal").open("ab") as journal:
        journal.write(b'\n{"place": "cut off')
    for wanted in "abc", "":
        read.clear()
        results = magjax.detect(photos, out, red, resume=True)
        assert read == list(wanted)
    assert results == magjax.detect(photos, tmp_path / "whole", red)
    assert contents(out) == contents(tmp_path / "whole")


def test_resume_refuses_other_settings_and_other_weights(photos, out, tmp_path, tiny_run, refused):
    model = shutil.copytree(tiny_run, tmp_path / "run")
    magjax.detect(photos / "a.png", out, model)
    before, call = contents(out), ("detect", photos, "--out", out, "--resume")
    assert f"had --model={model}, and this one has --model=noi" in refused(*call, "--model=noi")
    assert "had no --second_opinions" in refused(*call, "--model", model, "--second_opinions")
    shutil.rmtree(model / "checkpoints/6")
    assert f"the model {model} has changed" in refused(*call, "--model", model)
    assert contents(out) == before


def test_a_rerun_replaces_the_output_but_not_before_its_first_result(photos, out, refused, read):
    magjax.detect(photos, out, red)
    before = contents(out)
    assert "no model nio" in refused("detect", photos, "--out", out, "--model=nio")
    with pytest.raises(KeyboardInterrupt):
        magjax.detect(photos, out, stopping(red, 1))
    assert contents(out) == before
    read.clear()
    assert len(magjax.detect(photos, out, red, resume=True)) == 4 and not read
    with pytest.raises(KeyboardInterrupt):
        magjax.detect(photos, out, stopping(red, 2))
    assert set(contents(out)) == {"maps/a.png.png", "report.html", "results.json"}


def test_files_in_the_way_are_refused_before_the_model_is_looked_for(photos, out, refused):
    call = "--out", out, "--model=nio"
    save(out / "maps/d.png.png")
    assert f"{out}/maps/d.png.png would be overwritten" in refused("detect", photos, *call)
    assert "cannot be written" in refused("detect", photos, *call, "--out", photos / "a.png/out")
    magjax.detect(photos / "a.png", out, red)
    assert "a.png.png is where this command writes" in refused("detect", out / "maps", *call)
    assert [result["path"] for result in magjax.detect(out, out, red)] == [f"{out}/maps/d.png.png"]


def test_any_exception_costs_one_file_and_leaves_none_of_it(photos, out, monkeypatch):
    monkeypatch.setattr("magjax.checks.overlay", stopping(overlay, 2, raising(KeyError("x"))))
    errors = [result["error"] for result in magjax.detect(photos, out, red)]
    assert errors == [None, f"{photos}/b.png failed: KeyError: 'x'.", None, None]
    assert "maps/b.png.png" not in contents(out)


def test_a_full_disk_stops_the_run_and_loses_nothing(photos, out, tmp_path, monkeypatch, capsys, read):
    def write(path, content, write=Path.write_bytes):
        write(path, content[: 10 if len(read) > 2 else None])
        if len(read) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    call = ["detect", str(photos), "--model=noi", f"--out={out}"]
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write)
        assert main(call) == 2
    said = capsys.readouterr().err
    assert "The disk is full" in said and "2 of 4" in said and "--resume" in said
    assert set(contents(out)) == {"maps/a.png.png", "maps/b.png.png"}
    assert main([*call, "--resume"]) == 0 and read == list("abccd")
    magjax.detect(photos, tmp_path / "whole", "noi")
    assert contents(out) == contents(tmp_path / "whole")
