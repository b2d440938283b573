"""Configs: their tasks' defaults, flags, and users' own files and plug-ins."""

import runpy
import subprocess
import sys

import pytest
from ml_collections import ConfigDict

import magjax.main
import qnetjax.main
from forensics_core.config import as_flag, flatten, load_config, shipped_configs, with_defaults
from forensics_core.defaults import PROGRAMS
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("registries")
HEAD = "from ml_collections import ConfigDict\nfrom forensics_core.config import load_config\n"
METHOD = "import magjax\nmagjax.register_method('{}')(lambda pixels: pixels[..., 0] / 255)\n"


def written(folder, *lines):
    (folder / "mine.py").write_text(HEAD + "def get_config():\n" + "".join(f"    {line}\n" for line in lines))
    return folder / "mine.py"


def values_of(config):
    return dict(flatten(config))


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_locked_and_open_with_their_command(name):
    assert load_config(name).is_locked
    assert f"--config=configs/{name}.py" in shipped_configs()[name].read_text().splitlines()[0]


@pytest.mark.parametrize("name", shipped_configs())
def test_every_config_takes_every_one_of_its_keys_as_a_flag(name):
    def another(value):
        if isinstance(value, bool):
            return not value
        if isinstance(value, tuple):
            return value * 2 or ("a", "b c")
        return 2 if value is None else value + {int: 1, float: 0.25, str: "x"}[type(value)]

    wanted = {key: another(value) for key, value in flatten(load_config(name))}
    flags = [as_flag(key, value).removeprefix("--config.").split("=", 1) for key, value in wanted.items()]
    found = values_of(load_config(name, dict(flags)))
    assert {key: repr(found[key]) for key in wanted} == {key: repr(value) for key, value in wanted.items()}


@pytest.mark.parametrize("name", shipped_configs())
def test_a_shipped_config_has_no_key_without_a_default(name):
    config = load_config(name)
    bare = {key: config[key] for key in ("task", "translator") if key in config}
    assert values_of(with_defaults(bare)).keys() == values_of(config).keys()


@pytest.mark.parametrize("name", ["mag", "qnet", "ffiw"])
def test_a_papers_config_says_whose_each_value_is(name):
    body = shipped_configs()[name].read_text().partition("def get_config")[2]
    for line in body.splitlines():
        if '": ' in line and not line.endswith("{"):
            assert any(word in line.partition("#")[2] for word in ("paper", "authors", "ours")), line


def test_only_mag_follows_its_authors_in_cropping_and_class_targets():
    configs = {name: load_config(name) for name in shipped_configs()}
    configs["the defaults"] = with_defaults({"task": "splices"})
    for name, config in configs.items():
        if config.task == "splices":
            assert (config.data.blank_spliced_classes, config.data.rescale) == (name == "mag", name != "mag")


def test_a_key_that_a_file_leaves_out_takes_its_default_and_a_flag(tmp_path):
    file = written(tmp_path, "return ConfigDict({'task': 'splices', 'data': {'size': 64}}).lock()")
    config = load_config(file, {"loss.image": "0.5", "batch_size": "3"})
    assert (config.data.size, config.loss.mask, config.loss.image, config.batch_size) == (64, 0.6, 0.5, 3)
    assert config.is_locked and load_config(file).batch_size is None


def test_a_flag_is_read_by_the_keys_meaning_however_the_file_wrote_it(tmp_path):
    values = {"task": "splices", "batch_size": None, "loss": {"mask": 1}, "inference": {"sides": [64]}}
    flags = {"batch_size": "2", "loss.mask": "0.5", "inference.sides": "32,96"}
    found = values_of(load_config(written(tmp_path, f"return ConfigDict({values})"), flags))
    assert [found[key] for key in flags] == [2, 0.5, (32, 96)]


@pytest.mark.parametrize(
    ("values", "meant"),
    [
        ({"optimizer": {"learning_rate": 0.1}}, "optimiser.learning_rate"),
        ({"learning_rate": 0.1}, "optimiser.learning_rate"),
        ({"num_step": 3}, "num_steps"),
    ],
)
def test_a_mistyped_key_in_a_file_does_not_give_way_to_a_default(values, meant):
    with pytest.raises(magjax.UsageError, match=f"Did you mean {meant}"):
        with_defaults({"task": "splices"} | values)


def test_a_plug_ins_key_passes_and_any_other_unknown_one_is_named(caplog):
    config = with_defaults({"task": "splices", "annotator": {"width": 8}, "optimiser": {"lr": 0.1}})
    assert config.annotator.width == 8
    assert caplog.messages == ["The task splices does not read the key optimiser.lr."]


def test_an_unset_count_takes_only_a_whole_number():
    with pytest.raises(magjax.UsageError, match="batch_size must be a whole number"):
        load_config("mag", {"batch_size": 2.5})


def test_train_fills_in_a_bare_config_and_leaves_it_as_it_was(tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr("forensics_core.loop.run", lambda config, *_: trained.append(config))
    bare = ConfigDict({"task": "splices", "data": {"size": 64}})
    magjax.train(bare, tmp_path)
    assert (trained[0].data.size, trained[0].optimiser.learning_rate) == (64, 2e-4)
    assert bare.to_dict() == {"task": "splices", "data": {"size": 64}}
    assert runpy.run_path(str(ROOT / "configs/mag.py"))["get_config"]().data.photos == ()


def test_a_translators_kind_brings_its_keys():
    config = load_config("modern_to_retro", {"translator.kind": "unit", "loss.kl": "0.5"})
    assert (config.loss.kl, config.discriminator.scales) == (0.5, 3)
    assert with_defaults(load_config("cyclegan", {"translator.kind": "mag"})).translator.kind == "mag"


@pytest.mark.parametrize("name", ["mag", "modern_to_retro", "cyclegan", "qnet", "ffiw"])
def test_a_config_that_names_no_task_gets_it_from_its_sections(name):
    config = load_config(name).unlock()
    wanted = values_of(config)
    del config["task"]
    if "translator" in config:
        del config["translator"]
    assert values_of(with_defaults(config)) == wanted


def test_a_translation_config_can_be_rebuilt_from_another(tmp_path):
    rebuilt = "c = load_config('mag').unlock()", "c.data = ConfigDict({'retro': ''})"
    config = load_config(written(tmp_path, *rebuilt, "return c"))
    assert (config.task, config.translator.kind) == ("translation", "mag") and config.is_locked
    rebuilt = "c = load_config('modern_to_retro').unlock()", "c.generator = ConfigDict({'width': 8})"
    config = load_config(written(tmp_path, *rebuilt, "del c['annotator'], c['retoucher']", "return c"))
    assert config.translator.kind == "cyclegan"


@pytest.mark.parametrize("name", ["mag", "lsc", "cyclegan", "qnet", "ffiw"])
def test_a_config_of_the_other_program_points_to_it(tmp_path, refused, name):
    right = PROGRAMS[load_config(name).task]
    wrong = {"magjax": qnetjax, "qnetjax": magjax}[right]
    said = refused(f"--config={name}", f"--workdir={tmp_path}", main=wrong.main.main)
    assert f"no {wrong.__name__} config" in said and said.endswith(f"give it to {right}.")


def test_a_config_of_no_task_is_refused(tmp_path, refused):
    file = written(tmp_path, "return ConfigDict({'seed': 1})")
    assert "Set its task to one of splices" in refused(f"--config={file}", f"--workdir={tmp_path}/run")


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
