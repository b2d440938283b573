"""`qnetjax evaluate`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from forensics_base.errors import UsageError
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import add_each, each, finish, paired, refuse_repeats
from qnetjax.commands._flags import MODEL, add_data, is_videos, refuse_videos

if TYPE_CHECKING:
    from forensics_base.locations import PathLike
    from qnetjax.video_methods import Detector

    Paths = PathLike | Sequence[PathLike | None] | None


def evaluate_videos(
    out: PathLike,
    data: Paths = None,
    models: Iterable[PathLike | Detector] | Mapping[str, PathLike | Detector] = (),
    *,
    dataset: str | Sequence[str | None] | None = None,
    data_dir: PathLike | None = None,
    split: str | Sequence[str | None] | None = None,
    manifest: Paths = None,
    scores: Iterable[PathLike] = (),
    cropped: bool = False,
    face_model: PathLike | None = None,
) -> dict[str, Any]:
    """Scores detectors on data sets, on folders with `real/` and `fake/`, and on manifests.

    Returns each method's figures or, of several sets, each set's methods. `models` may hold functions from a
    video's path to a score, or to a result like `load_detector`'s. `scores` are other tools' CSVs. The other
    arguments are the command's flags, with a list for a repeated one. Raises `UsageError`.
    """
    from forensics_core.evaluation import FILES, named_methods, set_names
    from forensics_core.models.saved import SHIPPED
    from forensics_core.reports.out_folder import OutFolder
    from input_pipeline.faces.tracking import RATE
    from input_pipeline.faces.video_sets import open_cache
    from qnetjax import video_evaluation, video_methods
    from qnetjax.video import sources

    folders, tables = each(data) or [None] * len(each(dataset)), each(manifest)
    names = paired("dataset", dataset, data=folders)
    given = [name or folder for name, folder in zip(names, folders, strict=True)] + tables
    splits = paired("split", split, shared=True, dataset=list(filter(None, names)), manifest=tables)
    unsplit = not splits and set(each(split)) - {"all"}
    if not given or not all(given) or unsplit or (cropped and any(names)):
        raise UsageError(
            "Give either --dataset, which has splits, or --data with real/ and fake/, which may be "
            "--cropped, or --manifest."
        )
    with OutFolder(out, [*FILES, video_evaluation.TABLE]) as folder:
        tools = list(dict.fromkeys(each(scores)))
        chosen = named_methods(models) or [("", SHIPPED)] * (not tools)
        detectors, parts = [video_methods.load_method(model, name) for name, model in chosen], iter(splits)
        # The face finder is loaded only for a trained model, and a data set loads its own.
        tracked = any(not callable(model) for _, model in chosen) and (tables or not all(names))
        rate = max([RATE, *(each.rate for each in detectors)])
        cache = open_cache(data_dir, face_model, cropped or not tracked, rate)
        opened = [
            sources.of_dataset(name, path, next(parts), data_dir, face_model, rate)
            if name
            else sources.of_folder(path, cache)
            for name, path in zip(names, folders, strict=True)
        ]
        opened += [sources.of_manifest(path, next(parts), cache) for path in tables]
        sets = dict(zip(set_names(given), opened, strict=True))
        detectors += [video_methods.of_table(path, sets) for path in tools]
        return video_evaluation.compare(sets, detectors, folder.draft)


def evaluate_quality(
    out: PathLike, data: PathLike, models: Iterable[PathLike] = (), *, split: str = "all"
) -> dict[str, Any]:
    """Scores a tree of generated faces, and returns what it writes to `out/metrics.json`.

    `split` is `all`, or the `train` or `validation` samples of a run on this tree. Raises `UsageError`.
    """
    from forensics_core.evaluation import FILES
    from forensics_core.models.saved import SHIPPED, model_name
    from forensics_core.reports.out_folder import OutFolder
    from input_pipeline.faces import generated
    from qnetjax.quality.scorer import Scorer, read_model
    from qnetjax.quality_evaluation import compare

    if split not in ("all", *generated.SPLITS):
        raise UsageError(f"--split must be all, train or validation, not {split}.")
    with OutFolder(out, FILES) as folder:
        faces = generated.open_tree(data)
        scorers = {model_name(model): Scorer(read_model(model)) for model in each(models) or [SHIPPED]}
        return compare(
            faces if split == "all" else generated.split(faces)[split], scorers, split, folder.draft
        )


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures video detectors against labels, or a Q-Net against training progress.

    qnetjax evaluate --dataset=ffiw --data=FFIW10K-v1-release --out=out --model=runs/ffiw
    qnetjax evaluate --data=UADFV --data=more_videos --manifest=videos.csv --out=out
    qnetjax evaluate --data=generated_faces --out=out
    """
    refuse_repeats(parser)
    add_data(
        parser, "a download; a folder with real/ and fake/; or, for a Q-Net, generated faces", several=True
    )
    add_each(parser, "--manifest", "CSV", "lists videos, with the columns video and label")
    add_each(
        parser,
        "--split",
        "NAME",
        "train, validation, test or all (default: a data set's validation, a manifest's test)",
    )
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", MODEL)
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's videos, in columns path and score")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    flags = parser.parse_args(arguments)
    names, folders, splits = each(flags.dataset), each(flags.data), each(flags.split)
    first = Namespace(dataset=next(iter(names), None), data=next(iter(folders), None))
    if flags.scores or flags.manifest or is_videos(parser, first):
        return finish(flags.out, evaluate_videos(**vars(flags)))
    if max(len(names), len(folders), len(splits)) > 1:
        parser.error(f"with no real/ or fake/, {first.data} is for a Q-Net, which takes one set at a time")
    refuse_videos(parser, folders[0])
    return finish(flags.out, evaluate_quality(flags.out, folders[0], flags.models, split=[*splits, "all"][0]))
