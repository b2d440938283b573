"""What a run is to examine: the user's files, and the photos and videos in their ZIPs and PDFs."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core.reports.out_folder import OutFolder, log
from input_pipeline.media.archives import Input, Unpacker
from input_pipeline.media.files import Inputs, archive_format, find_inputs


def find_files(paths: list[PathLike], suffixes: Collection[str], folder: OutFolder) -> Inputs:
    """Finds the files. Our own outputs count only if a path leads into `out`, not to it or above it."""
    found = find_inputs(paths, suffixes)
    out = folder.path.resolve()
    named = [path for path in (Path(each).resolve() for each in paths) if out in path.parents]
    ours = set()
    for file in (*found.files, *found.passed_over):
        real = Path(file).resolve()
        if out in real.parents and folder.is_ours(name := real.relative_to(out).as_posix()):
            if not any(map(real.is_relative_to, named)):
                ours.add(file)
            elif folder.covers(name):
                raise UsageError(f"{file} is where this command writes. Choose another --out.")
    if not (files := [file for file in found.files if file not in ours]):
        raise _nothing_in(paths)
    if left_out := len(found.files) - len(files):
        log.warning("Earlier outputs in %s are left out: %d.", folder.path, left_out)
    return Inputs(files, {path: why for path, why in found.passed_over.items() if path not in ours})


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
