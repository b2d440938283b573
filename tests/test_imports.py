"""The rules of docs/contributing.md on what may import what."""

import ast
import graphlib
import importlib

import pytest

from forensics_base.registry import Registry
from tests.support import ROOT, start

MAY_IMPORT = {
    "forensics_base": set(),
    "input_pipeline": {"forensics_base"},
    "forensics_core": {"input_pipeline", "forensics_base"},
    "magjax": {"forensics_core", "input_pipeline", "forensics_base"},
    "qnetjax": {"forensics_core", "input_pipeline", "forensics_base"},
    "magjax_check": {"magjax", "qnetjax", "forensics_core", "input_pipeline", "forensics_base"},
}
PACKAGES = tuple(MAY_IMPORT)
WITHOUT_JAX = "forensics_base", "input_pipeline"
PURE = (  # models, losses and steps
    *("forensics_core.layers", "forensics_core.networks", "forensics_core.optimisers"),
    *("magjax.models", "magjax.losses", "magjax.step", "qnetjax.qnet", "qnetjax.detector"),
)
IO = "os", "pathlib", "shutil", "logging", "PIL", "av", "orbax", "input_pipeline", "forensics_core.reports"
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in FILES else node.module for name in names)


def imported(tree, places):
    """The modules that a file imports, also inside functions, from some modules or packages."""
    return [each for each in imports(ast.walk(tree)) if any(f"{each}.".startswith(f"{p}.") for p in places)]


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_run_one_way(package):
    barred = {*PACKAGES, "configs", "benchmarks", "tests", "torch", "tensorflow"} - MAY_IMPORT[package]
    if package in WITHOUT_JAX:
        barred |= {"jax", "flax", "optax", "orbax"}
    for module, tree in FILES.items():
        if module.partition(".")[0] == package:
            assert not imported(tree, barred - {package}), module


def test_a_config_imports_neither_program():
    for path in ROOT.glob("configs/*.py"):
        assert set(imported(ast.parse(path.read_text()), PACKAGES)) == {"forensics_core.config"}, path


def test_no_import_runs_in_a_circle_even_inside_a_function():
    needs = {
        module: set(imports(ast.walk(tree))) & FILES.keys() - {module}
        for module, tree in FILES.items()
        if module not in PACKAGES  # which only name their public interface
    }
    graphlib.TopologicalSorter(needs).prepare()


@pytest.mark.parametrize("module", PURE)
def test_models_losses_and_steps_do_no_input_or_output(module):
    assert not imported(FILES[module], IO)
    assert not {node.id for node in ast.walk(FILES[module]) if isinstance(node, ast.Name)} & {"open", "print"}


def test_every_module_imports_and_every_registry_has_the_parts_that_it_names():
    modules = [importlib.import_module(name) for name in FILES if not name.endswith("__main__")]
    registries = {id(x): x for module in modules for x in vars(module).values() if isinstance(x, Registry)}
    assert len(registries) >= 7
    for parts in registries.values():
        assert len(list(parts.values())) == len(parts) >= 2


@pytest.mark.parametrize("package", ["magjax", "qnetjax", "magjax_check"])
def test_every_public_name_is_documented_and_hidden_by_no_module(package):
    module = importlib.import_module(package)
    for name in module.__all__:
        assert f"{package}.{name}" not in FILES
        assert callable(getattr(module, name)) and getattr(module, name).__doc__, name


@pytest.mark.usefixtures("dinov2")
def test_checking_a_photo_imports_nothing_that_is_slow_and_seldom_needed(tmp_path):
    photo, out = ROOT / "tests/promises/release_2/photo.png", f"--out={tmp_path}"
    script = """
import sys, magjax.main, magjax_check.main
assert magjax.main.main(["detect", *sys.argv[1:]]) == 0
assert not (found := {"av", "cryptography", "scipy"} & set(sys.modules)), found
assert magjax_check.main.main(sys.argv[1:]) == 0
assert not (found := {"av", "orbax", "grain", "tensorflow_datasets"} & set(sys.modules)), found
"""
    process = start("-c", script, photo, out, QNETJAX_FACE_MODEL="cascade")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
