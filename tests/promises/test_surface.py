import ast
import re
import shlex

import pytest

import magjax
from input_pipeline.builders import DATASETS
from tests.promises.surface import COMMANDS, PINNED, parser_of, surface
from tests.support import ROOT, start

MAY_IMPORT = {
    "forensics_base": set(),
    "input_pipeline": {"forensics_base"},
    "forensics_core": {"input_pipeline", "forensics_base"},
    "configs": {"forensics_core"},
    "magjax": {"forensics_core", "input_pipeline", "forensics_base"},
    "qnetjax": {"forensics_core", "input_pipeline", "forensics_base"},
}


def test_the_public_surface_is_the_pinned_one():
    now, pinned = set(surface()), set(PINNED.read_text().splitlines())
    assert not pinned - now, "These were promised."
    assert not now - pinned, "If these are meant to be public for good: python -m tests.promises.surface"


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    barred = {*MAY_IMPORT, "benchmarks", "tests", "torch", "tensorflow"} - MAY_IMPORT[package] - {package}
    barred |= {"jax", "flax", "optax", "orbax"} if package == "input_pipeline" else set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = (
                    [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                )
                assert not barred & {module.split(".")[0] for module in modules}, path


def test_help_imports_nothing_slow():
    calls = [(package.__name__, command) for package in COMMANDS for command in COMMANDS[package]]
    script = f"""
import contextlib, sys, magjax.main, qnetjax.main
for name, command in {calls}:
    with contextlib.suppress(SystemExit):
        sys.modules[name].main.main([*command.split(), "--help"])
assert "numpy" not in sys.modules
"""
    process = start("-c", script)
    assert process.communicate()[1] == "" and process.returncode == 0


def test_every_command_in_the_help_and_the_manual_has_flags_that_exist():
    parsers = {(p.__name__, command): parser_of(p, command) for p in COMMANDS for command in COMMANDS[p]}
    assert all(
        f"examples:\n  {program} {command}" in parsers[program, command].epilog
        for program, command in parsers
    )
    assert all(name in parsers["magjax", "prepare"].format_help() for name in DATASETS)
    texts = [parser.epilog for parser in parsers.values()] + [
        p.read_text() for p in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    ]
    lines = re.findall(
        r"^ *((?:mag|qnet)jax (?:[a-z]+ .*)?--.*)$", "\n".join(texts).replace("\\\n", " "), re.M
    )
    assert len(lines) > 40
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        if words[0].startswith("--"):
            keys = dict(
                word.removeprefix("--config.").split("=", 1) for word in words if word.startswith("--config.")
            )
            flags = parsers[program, ""].parse_args(
                [word for word in words if not word.startswith("--config.")]
            )
            assert magjax.load_config(flags.config, keys).is_locked
        else:
            parsers[program, words[0]].parse_intermixed_args(words[1:])
