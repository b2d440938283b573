"""The rules of docs/contributing.md below the top level. tests/promises has those between packages."""

import ast
import graphlib
import importlib

import pytest

from tests.support import ROOT, start

PACKAGES = "forensics_base", "forensics_core", "input_pipeline", "magjax", "magjax_check", "qnetjax"
ROOMS = "nn", "training", "models", "reports", "study", "cli"  # each may import those before it
PURE = (  # models, losses and steps
    *("forensics_core.nn.layers", "forensics_core.nn.networks", "forensics_core.training.optimisers"),
    *("magjax.networks", "magjax.training.losses", "magjax.training.step", "magjax.translation.cyclegan"),
    *("magjax.translation.translators", "qnetjax.quality.network", "qnetjax.quality.step"),
    *("qnetjax.video.aggregators", "qnetjax.video.encoders", "qnetjax.video.step"),
)
IO = (
    "os",
    "pathlib",
    "shutil",
    "logging",
    "PIL",
    "av",
    "orbax",
    "input_pipeline.media",
    "forensics_core.reports",
)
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


def within(module, places):
    return any(f"{module}.".startswith(f"{place}.") for place in places)


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_of_the_core_imports_only_those_below_it(room):
    above = [f"forensics_core.{each}" for each in ROOMS[ROOMS.index(room) + 1 :]]
    for module, tree in FILES.items():
        if within(module, [f"forensics_core.{room}"]):
            assert not [each for each in imports(ast.walk(tree)) if within(each, above)], module


def test_nothing_imports_the_package_that_sees_both_programs():
    for module, tree in FILES.items():
        barred = (
            ["benchmarks", "tests", "torch", "tensorflow"]
            if within(module, ["magjax_check"])
            else ["magjax_check"]
        )
        assert not [each for each in imports(ast.walk(tree)) if within(each, barred)], module


def test_no_import_runs_in_a_circle_even_inside_a_function():
    needs = {
        module: set(imports(ast.walk(tree))) & FILES.keys() - {module}
        for module, tree in FILES.items()
        if module not in PACKAGES  # which only name their public interface
    }
    graphlib.TopologicalSorter(needs).prepare()


def test_models_losses_and_steps_do_no_input_or_output():
    for module, tree in FILES.items():
        if within(module, PURE):
            assert not [each for each in imports(ast.walk(tree)) if within(each, IO)], module
            assert not {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & {"open", "print"}


@pytest.mark.parametrize(
    "registry",
    [
        "magjax.detection.interface.METHODS",
        "magjax.networks.annotators.ANNOTATORS",
        "magjax.tasks.TASKS",
        "magjax.translation.translators.TRANSLATORS",
        "qnetjax.tasks.TASKS",
        "qnetjax.video.aggregators.AGGREGATORS",
        "qnetjax.video.encoders.ENCODERS",
        "input_pipeline.catalogue.SPLICES",
        "input_pipeline.catalogue.VIDEOS",
    ],
)
def test_each_file_of_a_registry_registers_its_name(registry):
    module, _, name = registry.rpartition(".")
    parts = getattr(importlib.import_module(module), name)
    assert len(list(parts.values())) == len(parts) >= 2


def test_checking_a_file_does_not_import_what_only_training_needs():
    modules = "magjax_check.command, magjax.networks.annotators.dinov2, qnetjax.video.loading"
    script = (
        f"import sys, {modules}; assert not {{'orbax', 'grain', 'tensorflow_datasets'}} & set(sys.modules)"
    )
    process = start("-c", script)
    assert process.communicate()[1] == "" and process.returncode == 0


def test_detecting_in_a_photo_does_not_import_what_is_slow_and_seldom_needed():
    modules = "forensics_core.reports.runner, magjax.detection.command, magjax.networks.annotators.dinov2"
    script = f"import sys, {modules}; assert not {{'av', 'cryptography', 'scipy'}} & set(sys.modules)"
    process = start("-c", script)
    assert process.communicate()[1] == "" and process.returncode == 0
