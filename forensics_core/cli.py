"""What every command line shares: config flags, messages and the exit status."""

import argparse
import inspect
import logging
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from forensics_core import process
from input_pipeline.errors import BadFile, RunStopped, UsageError

_PREFIX = "--config."
log = logging.getLogger("magjax")

Command = Callable[["Parser", Sequence[str]], int]  # its docstring is its help: a line, and then examples


class Parser(argparse.ArgumentParser):
    """Reports a wrong call in one line. Flags cannot be shortened, so that a new one breaks no script."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def run_program(
    package: ModuleType, functions: Iterable[Command], arguments: Sequence[str] | None, examples: str
) -> int:
    """`_name` is the command `name`. With none it calls the package's `train`. Returns the exit status."""
    commands = {function.__name__[1:]: function for function in functions}
    words = sys.argv[1:] if arguments is None else arguments

    def run() -> int:
        process.cache_compilations()
        if not words or words[0].startswith("-"):
            process.keep_freed_memory()
            return _train(package, commands, words, examples)
        name, *rest = words
        if name not in commands:
            raise UsageError(f"There is no command {name}. Choose from {', '.join(commands)}.")
        process.keep_freed_memory(up_to=32 * 2**20)  # a large photo's arrays go back to the system
        return commands[name](Parser(f"{package.__name__} {name}", *_help(commands[name])), rest)

    return exit_status(run)


def _help(function: Callable[..., int]) -> tuple[str, str]:
    summary, _, examples = (inspect.getdoc(function) or "").partition("\n\n")
    return summary, f"examples:\n{textwrap.indent(examples, '  ')}"


def add_paths(parser: Parser, kind: str = "an image") -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help=f"{kind}, or a folder with its subfolders")
    add_out(parser)


def add_out(parser: Parser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="receives the report and the results")


def add_repeated(parser: Parser, flag: str, name: str, metavar: str, help: str) -> None:
    text = f"{help}; may be repeated"
    parser.add_argument(flag, dest=name, metavar=metavar, action="extend", nargs="+", default=[], help=text)


def add_data_dir(parser: Parser) -> None:
    parser.add_argument("--data_dir", metavar="DIR", help="for prepared sets (default: TFDS's own)")


def add_export_flags(parser: Parser) -> None:
    parser.add_argument("--model", required=True, help="a workdir")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new folder, or an export to replace")


def add_ratings(parser: Parser) -> None:
    add_out(parser)
    parser.add_argument("--study", metavar="DIR", help="to analyse: the folder that the study was written to")
    add_repeated(parser, "--ratings", "ratings", "CSV", "to analyse: a rater's file, or a folder of them")


def finish_study(package: ModuleType, parser: Parser, flags: argparse.Namespace, needs: Sequence[str]) -> int:
    """Writes a study or, given ratings, analyses one. `needs` are the flags without which none is written."""
    given = {
        key: value
        for key, value in vars(flags).items()
        if key != "out" and value != parser.get_default(key) and value != []
    }
    if set(given) == {"study", "ratings"}:
        print(package.analyse_study(out=flags.out, **given)["summary"])
        return finish(flags.out, ())
    if {"study", "ratings"} & set(given) or set(needs) - set(given):
        wanted = " and ".join("PATH" if key == "paths" else f"--{key}" for key in needs)
        parser.error(f"give either {wanted} to write a study, or only --study and --ratings to analyse one")
    page = package.make_study(out=flags.out, **given)
    print(f"Send raters {page}, and keep the key.json beside it to yourself.")
    print(f"Then: {parser.prog} --study={flags.out} --ratings=CSV --out=out")
    return 0


def finish(out: str, failures: Iterable[object]) -> int:
    print(f"Open {Path(out, 'report.html')}")
    return int(any(failures))


def finish_preparing(prepared: Any, counts: Mapping[str, str]) -> int:
    for line in (*prepared.notes, *(f"Skipped: {sentence}" for sentence in prepared.skipped)):
        print(line, file=sys.stderr)
    for split, count in counts.items():
        print(f"{split}: {count}")
    print(f"{len(prepared.skipped)} skipped. Prepared in {prepared.folder}")
    return int(bool(prepared.skipped))


def _train(
    package: ModuleType, commands: Mapping[str, Command], arguments: Sequence[str], examples: str
) -> int:
    listing = "\n".join(f"  {name:10}{_help(command)[0]}" for name, command in commands.items())
    parser = Parser(
        package.__name__,
        "With no command it trains; the same call resumes.",
        f"  --config.KEY=VALUE  changes a config key\n\ncommands, each with its own --help:\n{listing}"
        f"\n\nexamples:{examples}",
    )
    parser.add_argument("--config", help="a config file, or the name of a shipped one")
    parser.add_argument("--workdir", help="where the run is kept (default: runs/<config name>)")
    parser.add_argument("--profile", action="store_true", help="write a profile of five steps to the workdir")
    parser.add_argument(
        "--distributed", action="store_true", help="join the hosts of a TPU slice, Slurm or MPI"
    )
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="join hosts by hand: host 0's address,")
    parser.add_argument("--num_processes", metavar="N", type=int, help="how many hosts there are,")
    parser.add_argument("--process_id", metavar="I", type=int, help="and which one this is, from 0")
    overrides, others = _take_overrides(arguments)
    flags = parser.parse_args(others)
    if not flags.config:
        parser.error(f"give --config to train, or one of the commands {', '.join(commands)}")
    workdir = flags.workdir or Path("runs", Path(flags.config).stem)
    overrides = ({"profile_steps": "5"} if flags.profile else {}) | overrides
    config = package.load_config(flags.config, overrides)  # before the slow import behind `train`
    _join_hosts(parser, flags)
    package.train(config, workdir)
    command = "score" if "qnet" in config else "translate" if "retro" in config.data else "detect"
    print(f"Trained. To use it: {package.__name__} {command} PHOTO --out=out --model={workdir}")
    return 0


def _join_hosts(parser: Parser, flags: argparse.Namespace) -> None:
    given = flags.coordinator, flags.num_processes, flags.process_id
    if given == (None,) * 3 and not flags.distributed:
        return
    if given != (None,) * 3 and (None in given or not 0 <= flags.process_id < flags.num_processes):
        parser.error("give --coordinator, --num_processes and a --process_id under that number together")
    import jax

    try:
        # With all three given, JAX need not ask a cloud's metadata server where it is.
        detection = "deactivate" if flags.coordinator else None
        jax.distributed.initialize(given[0], given[1], given[2], cluster_detection_method=detection)
    except ValueError as error:
        parser.error(f"no cluster was found ({error}): give --coordinator, --num_processes and --process_id")
    log.setLevel(logging.WARNING if jax.process_index() else logging.INFO)


def _take_overrides(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Each `--config.KEY=VALUE` or `--config.KEY VALUE`, and the other arguments."""
    overrides, others, stream = {}, [], iter(arguments)
    for argument in stream:
        if not argument.startswith(_PREFIX):
            others.append(argument)
            continue
        key, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not equals and (value := next(stream, "--")).startswith("--"):
            raise UsageError(f"{argument} needs a value: {argument}=VALUE.")
        overrides[key] = value
    return overrides, others


def exit_status(command: Callable[[], int]) -> int:
    """Runs a command with its messages on standard error, and turns the user's faults into a status."""
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("absl").addFilter(lambda record: record.levelno >= logging.ERROR)  # Orbax and Grain
    try:
        return command()
    except UsageError as error:
        return _say(error, 2)
    except BadFile as error:
        return _say(error, 1)
    except RunStopped as error:
        return _say(error, error.status)
    except OSError as error:
        return _say(f"{error.filename}: {error.strerror}." if error.filename else error, 2)
    except KeyboardInterrupt:
        return _say("Interrupted.", 130)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def _say(message: object, status: int) -> int:
    print(message, file=sys.stderr)
    return status
