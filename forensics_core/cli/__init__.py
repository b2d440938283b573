"""What every command line shares: flags, messages and the exit status."""

import argparse
import json
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from input_pipeline.errors import BadFile, RunStopped, UsageError
from input_pipeline.locations import is_bucket_error

log = logging.getLogger("magjax")


class Parser(argparse.ArgumentParser):
    """Reports a wrong call in one line. Flags cannot be shortened, so that a new one breaks no script."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, None, description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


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
    return int(bool(json.loads(page.with_name("key.json").read_bytes())["skipped"]))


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
