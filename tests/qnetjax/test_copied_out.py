import json
import shutil
import subprocess
import sys
import sysconfig

from tests.support import ROOT

COPIED = "qnetjax/qnet.py", "qnetjax/detector.py", "forensics_core/layers.py"


def test_the_papers_files_train_in_a_folder_of_their_own(tmp_path):
    for name in COPIED:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).with_name("__init__.py").touch()
        shutil.copy(ROOT / name, tmp_path / name)
    # -I ignores PYTHONPATH, and -S the .pth files through which a checkout is installed. A copy of the
    # project among the libraries is barred by name.
    libraries = [sysconfig.get_path(kind) for kind in ("purelib", "platlib")]
    barred = ["forensics_base", "input_pipeline", "magjax", "magjax_check"]
    prelude = f"import sys; sys.path += {['.', *libraries]}; sys.modules |= dict.fromkeys({barred})\n"
    script = prelude + (ROOT / "tests/qnetjax/copied_out_steps.py").read_text()
    run = subprocess.run(
        [sys.executable, "-I", "-S", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    steps = json.loads(run.stdout)
    assert list(steps) == ["Q-Net", "detector"]
    for step in steps.values():
        assert 0 < step["after"] < step["before"]
        assert step["moved"] == 1
