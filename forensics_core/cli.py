"""The frame of every program: choosing a command or training, shared flags, messages and the exit status.

A command is a function of a parser and its arguments, whose docstring is its help: a line, then examples.
Commands import what is slow inside their functions, so that `--help` answers at once.
"""

import argparse
import inspect
import io
import json
import logging
import os
import pkgutil
import re
import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from forensics_base.errors import BadFile, NoData, RunStopped, Terminated, UsageError, is_full_disk
from forensics_base.locations import is_bucket_error
from forensics_base.registry import load_plugin
from forensics_core import process

log = logging.getLogger("magjax")
FALSE_ALARMS = 0.05
# What to say of a missing module that belongs to an extra, or that is left out on some platforms.
_LEFT_OUT = {
    **dict.fromkeys(("dask", "distributed"), "--cluster needs Dask: pip install 'magjax[cluster]'"),
    "faiss": "--against and --serve need Faiss, which Python 3.15 lacks on Windows. Use Python 3.11 to 3.14.",
    "grain": "Training and calibrating need Grain, which is not installed. It has no build for Python 3.15: "
    "install magjax under Python 3.11 to 3.14.",
    **dict.fromkeys(
        ("tensorflow_datasets", "array_record"),
        "Prepared data sets need TFDS and ArrayRecord, which are not installed. They have no build for "
        "Windows or Python 3.15. Give folders or a manifest, or use Python 3.11 to 3.14 on Linux or macOS.",
    ),
}


class Parser(argparse.ArgumentParser):
    """Reports a wrong call in one line. Flags cannot be shortened, so that a new one breaks no script."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def add_paths(parser: Parser, kind: str = "an image", needs_out: bool = True) -> None:
    """Adds the files to work on, `--out`, and the flags that every command on files has."""
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help=f"{kind}, or a folder with its subfolders")
    add("--from_list", metavar="FILE", help="a file of further paths, one a line")
    add_out(parser, needs_out)
    add_resume(parser)
    add("--with_originals", action="store_true", help="put private metadata and full paths in the report")
    add("--scores_only", action="store_true", help="write only results.jsonl, with a line for each file")
    add_cluster(parser)


def parse_paths(parser: Parser, arguments: Sequence[str]) -> argparse.Namespace:
    """Parses the flags of a command that has `add_paths`."""
    flags = parser.parse_intermixed_args(arguments)
    if not (flags.paths or flags.from_list):
        parser.error("give PATH or --from_list")
    return flags


def add_cluster(parser: Parser) -> None:
    """Adds `--cluster`."""
    text = "work in a Dask cluster: N workers on this machine, or the scheduler at that address"
    parser.add_argument("--cluster", metavar="local:N|ADDRESS", help=text)


def add_resume(parser: Parser) -> None:
    """Adds `--resume`."""
    parser.add_argument("--resume", action="store_true", help="do only what an earlier run left undone")


def add_out(parser: Parser, required: bool = True) -> None:
    """Adds `--out`, the folder for a report."""
    parser.add_argument("--out", metavar="DIR", required=required, help="receives the report and the results")


def add_repeated(parser: Parser, flag: str, name: str, metavar: str, help: str) -> None:
    """Adds a flag that takes several values and may be repeated. They are collected under `name`."""
    text = f"{help}; may be repeated"
    parser.add_argument(flag, dest=name, metavar=metavar, action="extend", nargs="+", default=[], help=text)


def add_data_dir(parser: Parser) -> None:
    """Adds `--data_dir`."""
    parser.add_argument("--data_dir", metavar="DIR", help="for prepared sets (default: TFDS's own)")


def add_ratings(parser: Parser) -> None:
    """Adds the flags with which a study is analysed."""
    add_out(parser)
    parser.add_argument("--study", metavar="DIR", help="to analyse: the folder that the study was written to")
    add_repeated(parser, "--ratings", "ratings", "CSV", "to analyse: a rater's file, or a folder of them")


Command = Callable[[Parser, Sequence[str]], int]


def run_program(
    package: ModuleType,
    commands: Mapping[str, Command],
    tasks: str,
    arguments: Sequence[str] | None,
    examples: str,
) -> int:
    """Runs a command, or trains if none is given, and returns the status. `tasks` is a dotted name."""

    def run() -> int:
        plugins, others = _start(arguments)
        if not others or others[0].startswith("-"):
            process.keep_freed_memory()
            return _train(package, tasks, commands, others, examples, plugins)
        name, *rest = others
        if name not in commands:
            raise UsageError(f"There is no command {name}. Choose from {', '.join(commands)}.")
        return _call(f"{package.__name__} {name}", commands[name], rest)

    status = exit_status(run)
    if status in (1, 2) and "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        os._exit(status)  # JAX's orderly exit would wait minutes for hosts that are waiting for this one
    return status


def run_command(name: str, command: Command, arguments: Sequence[str] | None) -> int:
    """Runs a program that is one command. Returns the exit status."""
    return exit_status(lambda: _call(name, command, _start(arguments)[1]))


def _start(arguments: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Loads the plug-ins. Returns them, and the other arguments."""
    words = [_expand_home(word) for word in (sys.argv[1:] if arguments is None else arguments)]
    process.start_and_end_quickly()
    process.cache_compilations()
    plugins, others = take(words, "--plugin(?==|$)")
    for _, plugin in plugins:
        load_plugin(plugin)
    return [plugin for _, plugin in plugins], others


def _expand_home(word: str) -> str:
    """Expands the ~ of --flag=~/x, which a shell leaves as it is."""
    if not word.startswith("--"):
        return word
    return re.sub(r"(?<=[=,])~(?=/|$)", lambda _: os.path.expanduser("~"), word)


def _call(name: str, command: Command, arguments: Sequence[str]) -> int:
    process.keep_freed_memory(process.UP_TO_FOR_FILES)
    return command(_parser(name, *_help(command)), arguments)


def _parser(program: str, description: str, epilog: str) -> Parser:
    parser = Parser(program, description, epilog)
    text = "a Python file or module that registers parts of your own; may be repeated"
    parser.add_argument("--plugin", metavar="FILE", default=argparse.SUPPRESS, help=text)
    return parser


def _help(function: Callable[..., int]) -> tuple[str, str]:
    summary, _, examples = (inspect.getdoc(function) or "").partition("\n\n")
    return summary, f"examples:\n{textwrap.indent(examples, '  ')}"


def _train(
    package: ModuleType,
    tasks: str,
    commands: Mapping[str, Command],
    arguments: Sequence[str],
    examples: str,
    plugins: Sequence[str],
) -> int:
    listing = "\n".join(f"  {name:11}{_help(command)[0]}" for name, command in commands.items())
    parser = _parser(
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
    pairs, others = take(arguments, r"--config\.")
    flags = parser.parse_args(others)
    if not flags.config:
        parser.error(f"give --config to train, or one of the commands {', '.join(commands)}")
    workdir = flags.workdir or Path("runs", Path(flags.config).stem)
    overrides = ({"profile_steps": "5"} if flags.profile else {}) | dict(pairs)
    config = package.load_config(flags.config, overrides)  # before the slow import behind `train`
    _join_hosts(parser, flags)
    plugin_flags = [f"--plugin={plugin}" for plugin in plugins]
    from forensics_core.workdir import Workdir

    Workdir(workdir).check_flags(config, overrides)
    try:
        package.train(config, workdir)
    except NoData as error:
        # The trial gets a workdir of its own, so that it does not occupy the real run's.
        trial = [*take(arguments, "--workdir(?==|$)")[1], *error.flags]
        trial += [f"--workdir={str(workdir).rstrip('/')}_samples", *plugin_flags]
        raise UsageError(
            f"{error.problem}\nTo train this config on the built-in samples, run:\n"
            f"{_as_started(package)} {shlex.join(trial)}"
        ) from error
    command = pkgutil.resolve_name(tasks)[config.task].command
    flags_needed = shlex.join([f"--model={workdir}", *plugin_flags])
    print(f"Trained. To use it: {package.__name__} {command} PHOTO --out=out {flags_needed}")
    return 0


def _as_started(package: ModuleType) -> str:
    """Returns the words that start this program as the user did."""
    name = package.__name__
    return f"python -m {name}.main" if Path(sys.argv[0]).name == "main.py" else name


def _join_hosts(parser: Parser, flags: argparse.Namespace) -> None:
    given = flags.coordinator, flags.num_processes, flags.process_id
    if given == (None,) * 3 and not flags.distributed:
        return
    if given != (None,) * 3 and (None in given or not 0 <= flags.process_id < flags.num_processes):
        parser.error("give --coordinator, --num_processes and a --process_id under that number together")
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it swallows SIGTERM
    if os.environ.get("JAX_COMPILATION_CACHE_DIR") == process.compilation_cache():
        # Only host 0 fills the cache. At a restart, the others can hang in a compilation that it skips.
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        # With all three given, JAX need not ask a cloud's metadata server where it is.
        detection = "deactivate" if flags.coordinator else None
        # JAX would listen on every interface, even if all processes are on this machine.
        is_local = (flags.coordinator or "").startswith(("127.", "localhost:", "[::1]:"))
        jax.distributed.initialize(
            flags.coordinator,
            flags.num_processes,
            flags.process_id,
            cluster_detection_method=detection,
            coordinator_bind_address=flags.coordinator if is_local else None,
        )
    except ValueError as error:
        parser.error(f"no cluster was found ({error}): give --coordinator, --num_processes and --process_id")
    log.setLevel(logging.WARNING if jax.process_index() else logging.INFO)


def take(arguments: Sequence[str], prefix: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns each `<prefix>KEY=VALUE` or `<prefix>KEY VALUE` as a pair, and the other arguments."""
    pairs, others, stream = [], [], iter(arguments)
    for argument in stream:
        if not (found := re.match(prefix, argument)):
            others += [argument, *stream] if argument == "--" else [argument]
            continue
        key, equals, value = argument[found.end() :].partition("=")
        if not equals and (value := next(stream, "--")).startswith("--"):
            raise UsageError(f"{argument} needs a value: {argument}=VALUE.")
        pairs.append((key, value))
    return pairs, others


def exit_status(command: Callable[[], int]) -> int:
    """Runs a command with its messages on standard error, and turns the user's faults into a status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows gives a pipe or a log 256 characters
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
        text = f"{error.filename}: {error.strerror}." if error.filename else error
        return _say(f"The disk is full. {text}" if is_full_disk(error) else text, 2)
    except ModuleNotFoundError as error:
        if error.name not in _LEFT_OUT:
            raise
        return _say(_LEFT_OUT[error.name], 2)
    except KeyboardInterrupt:
        return _say("Interrupted.", 130)
    except Terminated:
        return _say("Terminated.", 143)
    except Exception as error:
        if not is_bucket_error(error):
            raise
        return _say(f"The bucket cannot be used: {' '.join(str(error).split())}", 2)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def _say(message: object, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def finish_study(package: ModuleType, parser: Parser, flags: argparse.Namespace, needs: Sequence[str]) -> int:
    """Writes a study, or analyses one if ratings are given. Writing requires the flags in `needs`."""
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
    return int(bool(json.loads(page.with_name("key.json").read_bytes())["skipped"]))


def finish(out: str, failures: Iterable[object], scores_only: bool = False) -> int:
    """Names the report or the results, and returns the exit status."""
    print(f"See {Path(out, 'results.jsonl')}" if scores_only else f"Open {Path(out, 'report.html')}")
    return int(any(failures))


def finish_preparing(prepared: Any, counts: Mapping[str, str]) -> int:
    """Says what was prepared and skipped, and returns the exit status."""
    for line in (*prepared.notes, *(f"Skipped: {sentence}" for sentence in prepared.skipped)):
        print(line, file=sys.stderr)
    for split, count in counts.items():
        print(f"{split}: {count}")
    print(f"{len(prepared.skipped)} skipped. Prepared in {prepared.folder}")
    return int(bool(prepared.skipped))


def count_flags(results: Sequence[Mapping[str, Any]]) -> str:
    """Says how many of a `detect` command's results are flagged."""
    flags = Counter(result["flagged"] for result in results if result["score"] is not None)
    if set(flags) == {None}:
        return f"{flags.total()} scored, with no flags (the model is not calibrated, or could see nothing)"
    return f"{flags[True]} of {flags.total()} flagged"


def add_false_alarms(parser: Parser) -> None:
    """Adds `--false_alarms`."""
    text = "with --calibrate, the share of honest files that may be flagged (default: %(default)s)"
    parser.add_argument("--false_alarms", metavar="SHARE", type=float, default=FALSE_ALARMS, help=text)


def honest_folders(calibrate: Any, false_alarms: float) -> list[Any] | None:
    """Returns the folders that `--calibrate` names, or None if it is not given. Checks `--false_alarms`."""
    if not 0.001 <= false_alarms <= 0.5:
        raise UsageError(f"--false_alarms is a share from 0.001 to 0.5, and not {false_alarms}.")
    if not calibrate:
        if false_alarms != FALSE_ALARMS:
            raise UsageError("--false_alarms needs --calibrate, which sets the threshold.")
        return None
    if calibrate is True:
        return []
    return [calibrate] if isinstance(calibrate, str | os.PathLike) else list(calibrate)


def run_export(export: Callable[..., None], parser: Parser, arguments: Sequence[str]) -> int:
    """Adds the flags that every export has, parses the arguments, and passes them all to `export`."""
    parser.add_argument("--model", required=True, help="a workdir, one of its checkpoints, or an export")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new folder, or an export to replace")
    parser.add_argument("--step", type=int, help="of the checkpoint (default: the newest)")
    text = "set the threshold on folders of honest files or, with none, on those that the run held out"
    parser.add_argument("--calibrate", metavar="HONEST_DIR", nargs="*", default=False, help=text)
    add_false_alarms(parser)
    text = "onnx holds the backbone too, and runs without magjax (default: safetensors, or the model's own)"
    parser.add_argument("--format", choices=("safetensors", "onnx"), help=text)
    parser.add_argument("--push", metavar="HUB_ID", help="also upload it to the hub as OWNER/NAME, privately")
    parser.add_argument("--public", action="store_true", help="with --push: let everyone see it")
    flags = parser.parse_args(arguments)
    flags.calibrate = flags.calibrate == [] or flags.calibrate
    export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    if flags.push:
        print(f"Uploaded. Anywhere else, give --model=hf://{flags.push.removeprefix('hf://')}")
    return 0
