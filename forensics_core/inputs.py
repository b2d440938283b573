"""What a run is to examine: the user's files, and the photos and videos in their ZIPs and PDFs."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.command import Command
from forensics_core.reports.out_folder import OutFolder, log
from input_pipeline.media.archives import Input, Unpacker
from input_pipeline.media.files import ARCHIVE_SUFFIXES, Inputs, archive_format, each_file, find_inputs


class PassedOver(NamedTuple):
    """A file that is not examined."""

    path: str
    reason: str


def find_files(
    paths: Sequence[PathLike], from_file: Sequence[str], suffixes: Collection[str], folder: OutFolder
) -> Inputs:
    """Finds the files under the paths of the command line, and under those of a list."""
    found = find_inputs(paths, suffixes, from_file)
    is_output = _output_test(paths, folder)
    ours = set(filter(is_output, (*found.files, *found.passed_over)))
    if not (files := [file for file in found.files if file not in ours]):
        raise _nothing_in([*paths, *from_file[:1]])
    _say_left_out(len(found.files) - len(files), folder)
    return Inputs(files, {path: why for path, why in found.passed_over.items() if path not in ours})


def each_input(
    paths: Sequence[PathLike], from_file: Iterable[str], command: Command, folder: OutFolder
) -> Iterator[Input | PassedOver]:
    """Yields what `find_files` and `unpacked` return, but holds none of it. A file may come twice."""
    suffixes = {*command.suffixes, *(ARCHIVE_SUFFIXES if command.unpacks else ())}
    unpacker, left_out = Unpacker(folder.unpacked, command.suffixes), 0
    is_output, typed, archives = _output_test(paths, folder), {os.fspath(path) for path in paths}, set()
    for file, reason in each_file(paths, suffixes, from_file):
        if is_output(file):
            left_out += not reason
        elif file.lower().endswith(".c2pa"):
            yield PassedOver(file, "It holds Content Credentials, which are read with their photo or video.")
        elif reason:
            yield PassedOver(file, reason)
        elif not (command.unpacks and archive_format(file)):
            yield Input(file, file, file)
        elif file not in archives:
            archives.add(file)
            members, others = unpacker.unpack(file, file in typed)
            yield from members
            yield from map(PassedOver._make, others.items())
    _say_left_out(left_out, folder)


def _output_test(paths: Sequence[PathLike], folder: OutFolder) -> Callable[[str], bool]:
    """Our own outputs are inputs only if a path leads into `out`, and not to it or above it."""
    out = folder.path.resolve()
    named = [path for path in (Path(each).resolve() for each in paths) if out in path.parents]

    def is_output(file: str) -> bool:
        real = Path(os.path.realpath(file))
        if not (out in real.parents and folder.is_ours(name := real.relative_to(out).as_posix())):
            return False
        if (asked_for := any(map(real.is_relative_to, named))) and folder.covers(name):
            raise UsageError(f"{file} is where this command writes. Choose another --out.")
        return not asked_for

    return is_output


def _say_left_out(count: int, folder: OutFolder) -> None:
    if count:
        log.warning("Earlier outputs in %s are left out: %d.", folder.path, count)


def unpacked(
    files: list[str], paths: list[PathLike], suffixes: Collection[str], folder: OutFolder
) -> tuple[list[Input], dict[str, str]]:
    """Puts its members in the place of each ZIP and PDF among the files that were found under `paths`.

    Also returns why each other member is passed over. The copies last until `folder` is left.
    """
    unpacker = Unpacker(folder.unpacked, suffixes)
    asked_for = {os.fspath(path) for path in paths}
    inputs, passed_over = [], dict[str, str]()
    for file in files:
        if archive_format(file):
            members, others = unpacker.unpack(file, file in asked_for)
            inputs += members
            passed_over |= others
        else:
            inputs.append(Input(file, file, file))
    if not inputs:
        raise _nothing_in(paths, f" {files[0]}: {passed_over[files[0]]}")
    return inputs, passed_over


def places_of(inputs: list[Input], places: Callable[[list[str]], list[str]]) -> dict[str, str]:
    """Names each input's outputs by `places`. A member goes by its number, as in `case.zip.0001`."""
    paths, number = [], 0
    for before, each in zip([None, *inputs], inputs, strict=False):
        number = number + 1 if before and before.source == each.source else 1
        paths.append(each.source if each.name == each.source else f"{each.source}.{number:04}")
    return dict(zip((each.name for each in inputs), places(paths), strict=True))


def _nothing_in(paths: list[PathLike], why: str = "") -> UsageError:
    return UsageError(
        f"There are no images in {', '.join(map(str, paths)) or 'an empty list of paths'}.{why}"
    )
