"""What Windows and the newest Python lack. `.ci/platforms` resolves the dependencies for them."""

import ast
import json
import tomllib
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from packaging.requirements import Requirement

from input_pipeline.media.files import below_common_folder
from tests.magjax.commands.test_detect import save
from tests.qnetjax.video.scenes import GREEN, film, scene
from tests.support import ROOT, TINY_FLAGS, start
from tests.test_imports import FILES, imports

POSIX_MODULES = "crypt curses fcntl grp posix pty pwd readline resource syslog termios tty"
EVERYWHERE = {  # add a name only if Python's manual gives it no "Availability: Unix"
    "os": "PathLike R_OK SEEK_END _exit access chdir cpu_count environ fsdecode fsencode fspath getcwd "
    "getpid listdir path pathsep process_cpu_count remove rename replace scandir sep stat strerror umask "
    "urandom utime walk",
    "signal": "SIGINT SIGTERM SIG_DFL SIG_IGN default_int_handler getsignal signal",
}
AS_ON_WINDOWS = """
import json, os, sys, psutil
sys.modules |= dict.fromkeys(["grain", "tensorflow_datasets", "array_record"])

def keep_open_files(event, arguments):
    if event in ("os.rename", "os.remove"):
        paths = {os.path.realpath(each) for each in arguments[:2] if not isinstance(each, int)}
        if paths & {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(13, "It is being used by a process", arguments[0])

sys.addaudithook(keep_open_files)
import magjax.main, magjax_check.main, qnetjax.main
calls = json.loads(sys.argv[1])
print([sys.modules[f"{name}.main"].main(call) for name, *call in calls], file=sys.stderr)
"""


def as_on_windows(*calls):
    """Without training's packages, with a narrow code page, and unable to move or remove an open file."""
    strict = "-X", "warn_default_encoding", "-W", "always::EncodingWarning"
    process = start(
        *(*strict, "-c", AS_ON_WINDOWS, json.dumps(calls, default=str)),
        PYTHONIOENCODING="cp1252:surrogateescape",
        QNETJAX_FACE_MODEL="cascade",
    )
    *lines, statuses = process.communicate()[1].splitlines()
    assert process.returncode == 0, lines
    assert not [line for line in lines if "EncodingWarning" in line and "site-packages" not in line]
    return json.loads(statuses), "\n".join(lines)


def test_the_source_names_nothing_that_only_posix_has():
    for module, tree in FILES.items():
        imported = set(imports(ast.walk(tree)))
        assert not imported & set(POSIX_MODULES.split()), module
        watched = imported & EVERYWHERE.keys()
        guards = (node for node in ast.walk(tree) if isinstance(node, ast.If))
        blocks = (node.body for node in guards if ast.unparse(node.test) == "sys.platform != 'win32'")
        not_on_windows = {node for block in blocks for statement in block for node in ast.walk(statement)}
        for node in set(ast.walk(tree)) - not_on_windows:
            if isinstance(node, ast.ImportFrom):
                assert node.module not in EVERYWHERE, module
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in watched:
                assert node.attr in EVERYWHERE[node.value.id].split(), module


@pytest.mark.usefixtures("dinov2")
def test_files_are_checked_and_the_rest_says_what_it_lacks(tmp_path):
    save(tmp_path / "in/фото.png", scene((10, 20, 100, GREEN)))
    film(tmp_path / "in/clip.mkv", [scene()] * 3)
    check = "magjax_check", tmp_path / "in", f"--out={tmp_path}/отчёт"
    statuses, said = as_on_windows(
        check,
        (*check, "--resume"),
        (*check, "--checks=provenance"),
        ("magjax", "detect", *check[1:], "--model=noi"),
        ("qnetjax", "detect", *check[1:]),
        ("qnetjax", "score", *check[1:]),
        ("magjax", *TINY_FLAGS, f"--workdir={tmp_path}/run"),
        ("magjax", "prepare", "--dataset=casia1", f"--data={casia(tmp_path)}", f"--data_dir={tmp_path}/sets"),
    )
    assert statuses == [0] * 6 + [2, 2], said
    assert "need Grain" in said and "need TFDS" in said


def casia(folder):
    save(folder / "CASIA1/Sp/Sp_D_CND_A_pla0005_pla0023_0281.jpg", scene())
    save(folder / "CASIA1/masks/Sp_D_CND_A_pla0005_pla0023_0281_gt.png", scene()[..., 0] > 20)
    save(folder / "CASIA1/Au/Au_pla_0001.jpg", scene())
    return folder / "CASIA1"


@pytest.mark.parametrize(
    ("platform", "python", "left_out"),
    [
        *((platform, python, set()) for platform in ("linux", "darwin") for python in ("3.11", "3.14")),
        ("win32", "3.11", {"tensorflow-datasets"}),
        ("linux", "3.15", {"tensorflow-datasets", "grain"}),
    ],
)
def test_only_what_has_no_wheel_is_left_out(platform, python, left_out):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    place = {"sys_platform": platform, "python_version": python}
    needs = list(map(Requirement, listed))
    kept = {each.name for each in needs if not each.marker or each.marker.evaluate(place)}
    assert {each.name for each in needs} - kept == left_out


@pytest.mark.parametrize(
    ("kind", "files", "wanted"),
    [
        (PurePosixPath, ["/in/a/x.jpg", "/in/ab/y.jpg"], ["a/x.jpg", "ab/y.jpg"]),
        (PurePosixPath, ["/x.jpg", "/in/x.jpg"], ["x.jpg", "in/x.jpg"]),
        (PureWindowsPath, [r"C:\in\x.jpg"], ["x.jpg"]),
        (
            PureWindowsPath,
            [r"C:\in\x.jpg", r"E:\x.jpg", r"\\nas\desk\x.jpg"],
            ["C/in/x.jpg", "E/x.jpg", "nas_desk/x.jpg"],
        ),
    ],
)
def test_files_on_several_drives_are_kept_apart(kind, files, wanted):
    assert list(map(str, below_common_folder(list(map(kind, files))))) == wanted
