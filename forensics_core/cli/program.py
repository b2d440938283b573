"""The frame of the programs: it chooses a command or, with none, trains."""

import argparse
import inspect
import logging
import os
import pkgutil
import re
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from forensics_base.errors import UsageError
from forensics_core.cli import Parser, exit_status, log
from forensics_core.plugins import load_plugin
from forensics_core.training import process

Command = Callable[[Parser, Sequence[str]], int]  # its docstring is its help: a line, and then examples


def run_program(
    package: ModuleType, homes: Mapping[str, str], tasks: str, arguments: Sequence[str] | None, examples: str
) -> int:
    """Runs one of the commands in `homes` or, with none, trains one of `tasks`. Returns the exit status."""
    commands = {name: pkgutil.resolve_name(home) for name, home in homes.items()}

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
    """A program that is one command. Returns the exit status."""
    return exit_status(lambda: _call(name, command, _start(arguments)[1]))


def _start(arguments: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Loads the plug-ins. Returns them, and the other arguments."""
    # A shell leaves the ~ of --flag=~/x as it is.
    words = [
        re.sub(r"(?<=[=,])~(?=/|$)", lambda _: os.path.expanduser("~"), word)
        if word.startswith("--")
        else word
        for word in (sys.argv[1:] if arguments is None else arguments)
    ]
    process.cache_compilations()
    plugins, others = _take(words, "--plugin(?==|$)")
    for _, plugin in plugins:
        load_plugin(plugin)
    return [plugin for _, plugin in plugins], others


def _call(name: str, command: Command, arguments: Sequence[str]) -> int:
    process.keep_freed_memory(up_to=32 * 2**20)  # a large photo's arrays go back to the system
    process.start_and_end_quickly()
    return command(_parser(name, *_help(command)), arguments)


def _parser(program: str, description: str, epilog: str) -> Parser:
    parser, text = (
        Parser(program, description, epilog),
        "a Python file or module that registers parts of your own",
    )
    parser.add_argument(
        "--plugin", metavar="FILE", default=argparse.SUPPRESS, help=f"{text}; may be repeated"
    )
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
    listing = "\n".join(f"  {name:10}{_help(command)[0]}" for name, command in commands.items())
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
    pairs, others = _take(arguments, r"--config\.")
    flags = parser.parse_args(others)
    if not flags.config:
        parser.error(f"give --config to train, or one of the commands {', '.join(commands)}")
    workdir = flags.workdir or Path("runs", Path(flags.config).stem)
    overrides = ({"profile_steps": "5"} if flags.profile else {}) | dict(pairs)
    config = package.load_config(flags.config, overrides)  # before the slow import behind `train`
    _join_hosts(parser, flags)
    package.train(config, workdir)
    command = pkgutil.resolve_name(tasks)[config.task].command
    flags_needed = " ".join([f"--model={workdir}", *(f"--plugin={plugin}" for plugin in plugins)])
    print(f"Trained. To use it: {package.__name__} {command} PHOTO --out=out {flags_needed}")
    return 0


def _join_hosts(parser: Parser, flags: argparse.Namespace) -> None:
    given = flags.coordinator, flags.num_processes, flags.process_id
    if given == (None,) * 3 and not flags.distributed:
        return
    if given != (None,) * 3 and (None in given or not 0 <= flags.process_id < flags.num_processes):
        parser.error("give --coordinator, --num_processes and a --process_id under that number together")
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it swallows SIGTERM
    if os.environ.get("JAX_COMPILATION_CACHE_DIR") == process.compilation_cache():
        # Only host 0 would have it, and at a restart the others can hang in a compilation that it skips.
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        # With all three given, JAX need not ask a cloud's metadata server where it is.
        detection = "deactivate" if flags.coordinator else None
        jax.distributed.initialize(given[0], given[1], given[2], cluster_detection_method=detection)
    except ValueError as error:
        parser.error(f"no cluster was found ({error}): give --coordinator, --num_processes and --process_id")
    log.setLevel(logging.WARNING if jax.process_index() else logging.INFO)


def _take(arguments: Sequence[str], prefix: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Key and value of each `<prefix>KEY=VALUE` or `<prefix>KEY VALUE`, and the other arguments."""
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
