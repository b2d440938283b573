"""python -m tests.promises.surface rewrites surface.txt. Lines may be added to it, and never taken away."""

import dataclasses
import inspect
from pathlib import Path
from unittest import mock

import magjax.main
import magjax_check.main
import qnetjax.main
from forensics_core import cli
from forensics_core.config import flatten, load_config, shipped_configs
from input_pipeline.builders.store import Prepared

PINNED = Path(__file__).with_name("surface.txt")
COMMANDS = {
    magjax: ("", "detect", "evaluate", "prepare", "retouch", "translate", "kid", "study", "export"),
    qnetjax: ("", "detect", "score", "filter", "evaluate", "prepare", "study", "export"),
}


def parser_of(package, command):
    with mock.patch.object(cli.Parser, "print_help", autospec=True) as shown:
        try:
            package.main.main([*command.split(), "--help"])
        except SystemExit:
            return shown.call_args.args[0]


def arguments(function):
    """Those that may be passed by position have their number."""
    for number, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{'*' if each.kind is each.KEYWORD_ONLY else number} {each.name}{default}"


def surface():
    members = {
        "Detection": (magjax.Detection, ["of"]),
        "RunStopped": (magjax.RunStopped("", 1), ["status"]),
        "prepared": (Prepared, ["folder", "skipped"]),
    }
    for owner, (thing, names) in members.items():
        known = {*dir(thing), *getattr(thing, "__annotations__", ())}
        yield from (f"{owner}.{name}" for name in names if name in known)
    for package, commands in (COMMANDS | {magjax_check: ("",)}).items():
        for name in package.__all__:
            thing = getattr(package, name)
            yield f"{package.__name__}.{name}"
            if inspect.isfunction(thing) or dataclasses.is_dataclass(thing):
                yield from (f"{package.__name__}.{name}({each})" for each in arguments(thing))
        for command in commands:
            for action in parser_of(package, command)._actions:
                name = (action.option_strings or [action.metavar])[-1]
                required = ["required"] * (action.required and action.nargs != "*")
                yield " ".join([package.__name__, *command.split(), name, *required])
    for name in shipped_configs():
        yield f"config {name}"
    # The others have the keys of one of these.
    for name in "mag", "mantra", "lsc", "modern_to_retro", "cyclegan", "unit", "aggan", "qnet", "ffiw":
        yield from (f"config {name} {key}" for key, _ in flatten(load_config(name)))


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
