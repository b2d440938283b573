"""`magjax evaluate`."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from forensics_base.errors import UsageError
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import add_each, each, finish, paired, refuse_repeats
from magjax.commands._flags import MODEL, add_dataset

if TYPE_CHECKING:
    from forensics_base.locations import PathLike
    from magjax.detection.interface import Detector

    Paths = PathLike | Sequence[PathLike | None] | None


def evaluate(
    out: PathLike,
    *,
    dataset: str | Sequence[str] | None = None,
    data: Paths = None,
    data_dir: PathLike | None = None,
    split: str | Sequence[str] = "test",
    train_list: PathLike | None = None,
    test_list: PathLike | None = None,
    copy_moves: bool = False,
    images: Paths = None,
    masks: Paths = None,
    authentic: Paths = None,
    manifest: Paths = None,
    mask_rule: str | Sequence[str] = "",
    models: Sequence[PathLike | Detector] | Mapping[str, PathLike | Detector] = (),
    maps: Sequence[PathLike] = (),
    degrade: str = "",
    robustness: bool = False,
    strict_only: bool = False,
) -> dict[str, Any]:
    """Scores methods on data sets, folders and manifests, and writes the figures and a report to `out`.

    Returns each method's figures or, of several sets, each set's methods. `models` may hold functions of
    your own. The other arguments are the command's flags, with lists for repeated ones. Raises `UsageError`.
    """
    from forensics_core.evaluation import FILES, named_methods, set_names
    from forensics_core.models.saved import SHIPPED
    from forensics_core.reports.out_folder import OutFolder
    from input_pipeline.builders import DATASETS, open_dataset
    from input_pipeline.splices.folders import open_folders
    from input_pipeline.splices.manifest import open_manifest
    from magjax.detection.models import load_method
    from magjax.evaluation.comparison import TABLE, compare
    from magjax.evaluation.degradations import degradation
    from magjax.evaluation.methods import gather

    degradation(degrade)  # checked before the slow parts
    tools = list(dict.fromkeys(map(os.fspath, each(maps))))
    if degrade and (tools or robustness):
        raise UsageError("--degrade goes with neither --maps, which are already made, nor --robustness.")
    names, forged, tables = each(dataset), each(images), each(manifest)
    if not (sources := names + forged + tables) or not all(sources):
        raise UsageError("Give either --dataset with --data, or --images with --masks, or --manifest.")
    if copy_moves and not names:
        raise UsageError("--copy_moves goes with --dataset.")
    if (train_list or test_list) and not names:
        logging.getLogger("magjax").warning("--train_list and --test_list are ignored without --dataset.")
    if any(each(mask_rule)) and not forged + tables:
        raise UsageError("--mask_rule goes with --images or --manifest. A data set knows its own masks.")
    if set(each(split)) - {"test", "all", ""} and not names + tables:
        logging.getLogger("magjax").warning("--split is ignored: a folder is scored whole.")
    downloads = paired("data", data, dataset=names)
    truths, honest = paired("masks", masks, images=forged), paired("authentic", authentic, images=forged)
    if not all(truths):
        raise UsageError("Give --masks for each --images. A --manifest can list forgeries that have none.")
    splits = [one or "test" for one in paired("split", split, shared=True, dataset=names, manifest=tables)]
    rules = [one or "" for one in paired("mask_rule", mask_rule, shared=True, images=forged, manifest=tables)]
    with_lists = [name for name in names if DATASETS[name].takes_lists] or names

    with OutFolder(out, [*FILES, TABLE]) as folder:
        chosen = named_methods(models) or [("", SHIPPED)] * (not tools)
        methods, opened = [load_method(model, name) for name, model in chosen], []
        for name, part, download in zip(names, splits, downloads, strict=False):
            lists = {"train_list": train_list, "test_list": test_list} if name in with_lists else {}
            found = open_dataset(name, part, download, data_dir, copy_moves=copy_moves, **lists)
            opened.append(
                found if part == "test" else replace(found, notes=(f"Split: {part}.", *found.notes))
            )
        opened += [
            *map(open_folders, forged, truths, honest, rules),
            *map(open_manifest, tables, splits[len(names) :], rules[len(forged) :]),
        ]
        sets = dict(zip(set_names(sources), opened, strict=True))
        contenders = gather(methods, tools, sets, forged + list(filter(None, honest)), truths)
        return compare(sets, contenders, folder.draft, degrade, robustness=robustness, paper=not strict_only)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores detectors against masks.

    magjax evaluate --dataset=casia1 --data=CASIA1 --dataset=columbia --data=COLUMBIA --out=out
    magjax evaluate --images=forged --masks=masks --out=out --model=runs/mag --maps=other_tool
    magjax evaluate --manifest=photos.csv --out=out --model shipped noi
    """
    refuse_repeats(parser)
    add_dataset(parser, required=False)
    parser.add_argument("--copy_moves", action="store_true", help="count CASIA's copy-moves as forgeries too")
    add_each(parser, "--images", "DIR", "spliced images")
    add_each(parser, "--masks", "DIR", "their masks, named like them; white is spliced")
    add_each(parser, "--authentic", "DIR", "untouched images, for image AUC and false alarms")
    add_each(parser, "--manifest", "CSV", "lists images, with the columns image, mask and label")
    add_each(parser, "--split", "NAME", "of a data set or manifest (default: test)")
    add_each(
        parser, "--mask_rule", "RULE", "what is spliced in unclear masks, such as dark, green or nonzero"
    )
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", MODEL)
    cli.add_repeated(parser, "--maps", "maps", "DIR", "another tool's maps, named like the images")
    parser.add_argument(
        "--degrade", default="", help="messenger, screenshot, or steps like scale:0.5,jpeg:70"
    )
    parser.add_argument("--robustness", action="store_true", help="sweep JPEG quality, scale, blur and noise")
    parser.add_argument("--strict_only", action="store_true", help="skip the paper's second pass at 512×512")
    flags = parser.parse_args(arguments)
    return finish(flags.out, evaluate(**vars(flags)))
