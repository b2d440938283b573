"""Every command's help answers at once, and its examples and the manual's are right."""

import re

import pytest

import magjax.main
import qnetjax.main
from input_pipeline.datasets import SPLICES
from tests.support import PROGRAMS, ROOT, parse, start

COMMANDS = [
    *(f"magjax {name}" for name in magjax.main._COMMANDS),
    *(f"qnetjax {name}" for name in qnetjax.main._COMMANDS),
    *PROGRAMS,
]


def help_of(command, capsys):
    program, *arguments = command.split()
    with pytest.raises(SystemExit):
        PROGRAMS[program]([*arguments, "--help"])
    return capsys.readouterr().out


def commands_in(text):
    return re.findall(r"^ *((?:mag|qnet)jax(?:-check)? (?:[a-z]+ .*)?--.*)$", text.replace("\\\n", " "), re.M)


def test_help_imports_nothing_slow():
    script = f"""
import contextlib, sys, magjax.main, magjax_check.main, qnetjax.main
for program, *arguments in {[command.replace("-", "_").split() for command in COMMANDS]}:
    with contextlib.suppress(SystemExit):
        sys.modules[program + ".main"].main([*arguments, "--help"])
assert "numpy" not in sys.modules
"""
    process = start("-c", script)
    assert process.communicate()[1] == "" and process.returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_has_examples_whose_flags_exist(command, capsys):
    text = help_of(command, capsys)
    assert f"examples:\n  {command}" in text
    for example in commands_in(text.partition("examples:")[2]):
        parse(example)


def test_the_help_names_every_data_set(capsys):
    text = help_of("magjax prepare", capsys)
    assert all(name in text for name in SPLICES)


def test_every_command_in_the_manual_has_flags_that_exist():
    pages = ROOT / "README.md", *ROOT.glob("docs/*.md")
    commands = commands_in("\n".join(page.read_text() for page in pages))
    assert len(commands) > 30
    for command in commands:
        parse(command)
