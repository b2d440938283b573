"""The parser, and the flags that several commands share."""

import argparse
from typing import NoReturn

from forensics_base.errors import UsageError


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
    add_resume(parser)


def add_resume(parser: Parser) -> None:
    parser.add_argument("--resume", action="store_true", help="do only what an earlier run left undone")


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
