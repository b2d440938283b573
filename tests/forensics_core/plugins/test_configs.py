"""Users' config files and plug-ins, of this release and of the first."""

import json
import shutil
import subprocess
import sys

import pytest

import magjax
from forensics_core.training.workdir import Workdir
from forensics_core.upgrades import upgrade
from tests.support import ROOT, TINY

pytestmark = pytest.mark.usefixtures("registries")
HEAD = "from ml_collections import ConfigDict\nfrom forensics_core.config import load_config\n"
METHOD = "import magjax\nmagjax.register_method('{}')(lambda pixels: pixels[..., 0] / 255)\n"


def written(folder, *lines):
    (folder / "mine.py").write_text(HEAD + "def get_config():\n" + "".join(f"    {line}\n" for line in lines))
    return folder / "mine.py"


@pytest.mark.parametrize("name", ["mag", "modern_to_retro", "cyclegan", "qnet", "ffiw"])
def test_a_config_with_release_1s_keys_alone_gets_todays(name):
    today = magjax.load_config(name).to_dict()
    old = magjax.load_config(name).to_dict()
    old.pop("task"), old.pop("translator", None), old.pop("processes")
    for key in "manifest", "sources", "weights", "validation", "mask_rule", "copy_moves", "blending":
        old["data"].pop(key, None)
    for key in (
        "object_masks",
        "edit_share",
        "caption_share",
        "web_share",
        "shallow_share",
        "in_place_share",
        "margin",
        "crops",
        "paired",
        "codecs",
    ):
        old["data"].pop(key, None)
    old["data"].pop({"mag": "start", "qnet": "real"}.get(name), None)
    for section, key in ("annotator", "norm"), ("discriminator", "norm"), ("retoucher", "guided"):
        old.get(section, {}).pop(key, None)
    for key in "hiding", "structure", "palette", "image", "ranking":
        old["loss"].pop(key, None)
    upgrade(old)
    assert old == today


def test_release_1s_way_to_make_a_translation_config(tmp_path):
    rebuilt = "c = load_config('mag').unlock()", "c.data = ConfigDict({'retro': ''})"
    config = magjax.load_config(written(tmp_path, *rebuilt, "return c"))
    assert (config.task, config.translator.kind) == ("translation", "mag") and config.is_locked
    extended = "c = load_config('modern_to_retro').unlock()", "c.generator = ConfigDict({'width': 8})"
    assert magjax.load_config(written(tmp_path, *extended, "return c")).translator.kind == "cyclegan"


def test_a_config_of_the_other_program_is_refused(tmp_path, refused):
    assert "no magjax config" in refused("--config=qnet", f"--workdir={tmp_path}")


@pytest.mark.parametrize("package", [False, True])
def test_a_users_configs_folder_and_the_shipped_one_hide_nothing(tmp_path, package):
    (tmp_path / "configs").mkdir()
    if package:
        (tmp_path / "configs/__init__.py").touch()
    (tmp_path / "configs/sizes.py").write_text("SIZE = 96\n")
    (tmp_path / "configs/mag.py").write_text(HEAD + "get_config = lambda: load_config('mag', {'seed': 7})\n")
    written(
        tmp_path / "configs",
        "from configs.sizes import SIZE",
        "return load_config('mag', {'data.size': SIZE})",
    )
    script = f"""
import sys; sys.path.insert(0, {str(ROOT)!r})
from magjax import load_config
mine, their_mag, shipped = map(load_config, ['configs/mine.py', 'configs/mag.py', 'mag_small'])
print(mine.data.size, their_mag.seed, shipped.seed)
"""
    # -P leaves the working directory off the path, as the installed commands do.
    done = subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "96 7 0\n", done.stderr


def test_a_plug_in_is_a_file_a_module_or_a_configs_import(tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    for name in "json", "my_module", "my_sibling":  # the first has the name of an installed module
        (tmp_path / f"{name}.py").write_text(METHOD.format(f"of_{name}"))
    magjax.load_config(written(tmp_path, "import my_sibling", "return load_config('mag')"))
    plugins = "--plugin=json.py", "--plugin", "my_module", "--plugin=my_sibling.py"
    said = refused("detect", "mine.py", "--out=out", "--model=nothing", *plugins)
    assert all(f"of_{name}" in said for name in ("json", "my_module", "my_sibling"))

    (tmp_path / "broken.py").write_text("1 / 0")
    assert "broken.py cannot be loaded: ZeroDivisionError" in refused("detect", "--plugin=broken.py")
    assert "There is no plug-in absent.py" in refused("detect", "--plugin=absent.py")
    assert "No module named 'absent'" in refused("detect", "--plugin=absent")


def test_a_run_of_release_1_keeps_its_recipe_where_a_shipped_config_was_retuned(tmp_path):
    workdir = Workdir(shutil.copytree(ROOT / "tests/promises/release_1/workdir", tmp_path / "run"))
    for _ in range(2):  # the first start rewrites config.json
        config = magjax.load_config("mag", TINY | {"retoucher.guided": True, "loss.reconstruction": 0.3})
        workdir.resolve(config, 1, ())
        assert (config.retoucher.guided, config.loss.reconstruction) == (False, 10)
        with workdir.claim(config, workdir.read()["facts"], 6):
            pass
    with pytest.raises(magjax.UsageError, match=r"reconstruction was 10\.0"):
        workdir.resolve(magjax.load_config("mag", TINY | {"loss.reconstruction": 7.0}), 1, ())


@pytest.mark.parametrize("start", ["shipped", "shipped_self_blends"])
def test_a_run_of_release_1_keeps_the_encoder_that_was_shipped_then(tmp_path, start):
    old = magjax.load_config("ffiw_dino", {"data.start": "shipped"}).to_dict()
    del old["task"]
    (tmp_path / "checkpoints/1").mkdir(parents=True)
    (tmp_path / "config.json").write_text(json.dumps({"version": 1, "config": old, "facts": {}}))
    config = magjax.load_config("ffiw_dino", {"data.start": start})
    Workdir(tmp_path).resolve(config, 1, ["data.real", "data.sources", "data.weights"])
    assert config.data.start == "shipped_self_blends"
