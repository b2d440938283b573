"""What every command line shares: config flags, messages and the exit status."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from input_pipeline.errors import BadFile, RunStopped, UsageError

_PREFIX = "--config."
log = logging.getLogger("magjax")


class Parser(argparse.ArgumentParser):
    """Reports a wrong call in one line. Flags cannot be shortened, so that a new one breaks no script."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def take_overrides(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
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
