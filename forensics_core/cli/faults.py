"""Turns a fault into a message and an exit status."""

import io
import logging
import sys
from collections.abc import Callable

from forensics_base.errors import BadFile, RunStopped, Terminated, UsageError, is_full_disk
from forensics_base.locations import is_bucket_error

log = logging.getLogger("magjax")
# By module: what needs it, and where pyproject.toml's markers leave it out.
_LEFT_OUT = {
    "grain": "Training and calibrating need Grain, which is not installed. It has no build for Python 3.15: "
    "install magjax under Python 3.11 to 3.14.",
    **dict.fromkeys(
        ("tensorflow_datasets", "array_record"),
        "Prepared data sets need TFDS and ArrayRecord, which are not installed. They have no build for "
        "Windows or Python 3.15. Give folders or a manifest, or use Python 3.11 to 3.14 on Linux or macOS.",
    ),
}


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
