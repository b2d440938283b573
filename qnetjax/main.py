"""The `qnetjax` program, which trains if it is given no command.

Each command's flags stand beside its public function, where that is short. Slow imports stand inside
functions, so that `--help` answers at once.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import qnetjax
from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli, process
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import (
    add_dataset_flags,
    add_for_each_set,
    add_with_trained_on,
    as_list,
    finish,
    refuse_repeats,
)
from forensics_core.reproducing import run_reproduce
from input_pipeline import datasets
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_MODEL = "a workdir, an export, an ONNX folder, hf://OWNER/NAME, or shipped"
_CROPPED = "each file shows one cropped face"
_GENERATED = "generated_faces"


def _add_face_flags(parser: Parser, default: str = "shipped") -> None:
    parser.add_argument("--model", help=f"{_MODEL} (default: {default})")
    parser.add_argument("--cropped", action="store_true", help=_CROPPED)
    _add_face_model(parser)


def _add_face_model(parser: Parser) -> None:
    parser.add_argument("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    draw: bool = False,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Looks for swapped faces in videos and photos. Writes `results.json` and `report.html` to `out`.

    `draw` adds copies with boxes in `out/drawn/`. A damaged video has its `error` set, and the results of
    what could be read. `with_originals` puts the files' private metadata and full paths in the report. The
    last three arguments are the flags of docs/cluster.md. Raises `UsageError`.
    """
    from forensics_core.models import or_default
    from forensics_core.runner import run
    from qnetjax.checks import DetectSwaps
    from qnetjax.timelines import VideoResult

    command = DetectSwaps(or_default(model), cropped, face_model, draw)
    results = run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)
    return results if scores_only else list(map(VideoResult, results))


def detect_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Says whether a face in a video or photo is swapped, whose, and when.

    qnetjax detect clip.mp4 --out=out --draw
    """
    cli.add_paths(parser, "a video or an image")
    _add_face_flags(parser, "shipped, or shipped_base on an accelerator")
    parser.add_argument("--draw", action="store_true", help="also write copies with boxes drawn in")
    flags = cli.parse_paths(parser, arguments)
    process.warm_heap()
    from input_pipeline.media.images import is_photo

    results = detect(**vars(flags))
    faceless = sum(result["seconds"] is not None and result["score"] is None for result in results)
    print(f"{cli.count_flags(results)}; {faceless} with no face to judge. A score is not proof.")
    if any(is_photo(result["path"]) for result in results):
        print("Of a photo only faces were judged. For pasted parts use `magjax detect` or `magjax-check`.")
    return cli.finish(flags.out, (result["error"] for result in results), flags.scores_only)


def score(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Scores every face, writes `results.json` and `report.html` to `out`, and returns the results.

    `cropped` says that each image is one face. A file that cannot be read has its `error` set. Raises
    `UsageError`.
    """
    from forensics_core.runner import run
    from qnetjax.scoring import Score

    command = Score(model, cropped, face_model)
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def score_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores how convincing each synthetic face is.

    qnetjax score faces --out=out --cropped
    """
    cli.add_paths(parser)
    _add_face_flags(parser)
    flags = cli.parse_paths(parser, arguments)
    results = score(**vars(flags))
    faces = sum(len(result["faces"]) for result in results)
    print(f"Faces scored: {faces}. Images with no face: {_count_faceless(results)}.")
    return cli.finish(flags.out, (result["error"] for result in results), flags.scores_only)


def filter_faces(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | None = None,
    *,
    threshold: float | None = None,
    copy: bool = False,
    cropped: bool = False,
    face_model: PathLike | None = None,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Does what `score` does, and marks an image as `kept` if it has a face and none is under `threshold`.

    `small` faces beside a larger one do not count. The threshold defaults to the model's. `out/kept.txt`
    lists the images, and `copy` copies them to `out/kept/`. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from qnetjax.scoring import Filter

    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold must be from 0 to 1, not {threshold}.")
    command = Filter(model, cropped, face_model, threshold, copy)
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def filter_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Lists or copies the images whose faces reach a quality.

    qnetjax filter faces --out=out --cropped --threshold=0.5 --copy
    """
    cli.add_paths(parser)
    _add_face_flags(parser)
    parser.add_argument("--threshold", type=float, help="the lowest quality kept (default: the model's, 0.6)")
    parser.add_argument("--copy", action="store_true", help="copy them to the folder kept in --out")
    flags = cli.parse_paths(parser, arguments)
    results = filter_faces(**vars(flags))
    kept = sum(result["kept"] for result in results)
    listing = "" if flags.scores_only else f", listed in {Path(flags.out, 'kept.txt')}"
    print(f"Kept {kept} of {len(results)}{listing}. With no face: {_count_faceless(results)}.")
    return cli.finish(flags.out, (result["error"] for result in results), flags.scores_only)


def _count_faceless(results: Iterable[dict[str, Any]]) -> int:
    return sum(not (result["faces"] or result["error"]) for result in results)


def evaluate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures video detectors against labels, or a Q-Net against training progress.

    qnetjax evaluate --dataset=ffiw --data=FFIW10K-v1-release --out=out --model=runs/ffiw
    qnetjax evaluate --data=UADFV --data=more_videos --manifest=videos.csv --out=out
    qnetjax evaluate --data=generated_faces --out=out
    """
    refuse_repeats(parser)
    kinds = "a download; a folder with real/ and fake/; or, for a Q-Net, generated faces"
    _add_data(parser, kinds, several=True)
    add_for_each_set(parser, "--manifest", "CSV", "lists videos, with the columns video and label")
    choices = "train, validation, test or all (default: a data set's validation, a manifest's test)"
    add_for_each_set(parser, "--split", "NAME", choices)
    cli.add_out(parser)
    cli.add_repeated(
        parser,
        "--model",
        "models",
        "MODEL",
        f"{_MODEL} (default: shipped or, for videos on an accelerator, shipped_base)",
    )
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's videos, in columns path and score")
    parser.add_argument("--cropped", action="store_true", help=_CROPPED)
    add_with_trained_on(parser)
    flags = parser.parse_args(arguments)
    names, folders, splits = as_list(flags.dataset), as_list(flags.data), as_list(flags.split)
    dataset, folder = next(iter(names), None), next(iter(folders), None)
    if flags.scores or flags.manifest or _is_videos(parser, dataset, folder):
        return finish(flags.out, qnetjax.evaluate_videos(**vars(flags)))
    if max(len(names), len(folders), len(splits)) > 1:
        parser.error(f"with no real/ or fake/, {folder} is for a Q-Net, which takes one set at a time")
    _refuse_videos(parser, folders[0])
    options = {"split": splits[0] if splits else "all", "with_trained_on": flags.with_trained_on}
    return finish(flags.out, qnetjax.evaluate_quality(flags.out, folders[0], flags.models, **options))


def study_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a study of face quality for raters, or analyses their answers.

    qnetjax study faces --cropped --design=pairs --out=study
    qnetjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder with its subfolders")
    designs = "the better of two faces, or five levels"
    parser.add_argument("--design", choices=("pairs", "levels"), help=designs)
    parser.add_argument("--count", type=int, help="the most questions (default: 100)")
    _add_face_flags(parser)
    cli.add_ratings(parser)
    cli.add_resume(parser)
    return cli.finish_study(qnetjax, parser, parser.parse_intermixed_args(arguments), ("paths", "design"))


def register_dataset(name: str) -> Callable[[datasets.PluginFunction], datasets.PluginFunction]:
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each video.

    The keys are `video`, `label` (1 for fake), and if known `mask` (a video that is white on swapped faces),
    `split` (train, validation or test) and `group` (videos that a split must not part). Paths start at the
    folder. With no splits, the groups are dealt out 80/10/10.
    """
    return datasets.register_plugin(datasets.VIDEOS, name)


def prepare_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a data set into TFDS records.

    qnetjax prepare --dataset=faceforensics --data=FaceForensics
    """
    _add_data(parser, "the data set as downloaded")
    cli.add_cluster(parser)
    flags = parser.parse_args(arguments)
    if not _is_videos(parser, flags.dataset, flags.data):
        _refuse_videos(parser, flags.data)
        prepared = datasets.prepare_faces(flags.data, flags.data_dir, cluster=flags.cluster)
        counts = {split: f"{len(names)} faces" for split, names in prepared.names_by_split.items()}
    elif flags.dataset:
        where = flags.dataset, flags.data, flags.data_dir
        prepared = datasets.prepare_videos(*where, flags.face_model, cluster=flags.cluster)
        counts = {split: f"{fake} fake, {real} real" for split, (fake, real) in prepared.counts.items()}
    else:
        raise UsageError(
            "Folders of real/ and fake/ need no preparing: their tracks are cached on first use."
        )
    return cli.finish_preparing(prepared, counts)


def export(
    model: PathLike,
    out: PathLike,
    *,
    step: int | None = None,
    calibrate: bool | PathLike | Sequence[PathLike] = False,
    false_alarms: float = cli.FALSE_ALARMS,
    face_model: PathLike | None = None,
    data_dir: PathLike | None = None,
    format: str | None = None,
    push: str | None = None,
    public: bool = False,
) -> None:
    """Writes a model as `model.json` and `weights.safetensors`. Raises `UsageError`.

    `calibrate` names folders of honest videos and photos, and a video detector then flags at most
    `false_alarms` of such files. With True, the files that the run held out serve.

    `format` may be "onnx". `push` also uploads it to the hub as OWNER/NAME, privately unless `public`.
    """
    folders = cli.honest_folders(calibrate, false_alarms)
    from forensics_core.exchange.exporting import Export
    from forensics_core.models import SavedModel
    from input_pipeline.sources import Source
    from qnetjax.calibration import CALIBRATOR
    from qnetjax.onnx_export import convert
    from qnetjax.quality_model import SHIPPED_FOLDER
    from qnetjax.tasks import TASKS
    from qnetjax.video_model import SHIPPED_MODELS
    from qnetjax.video_networks import AGGREGATORS, ENCODERS

    saved = SavedModel.named(model, SHIPPED_MODELS | {"shipped_quality": SHIPPED_FOLDER}, TASKS, step=step)
    saved.require_known(encoder=ENCODERS, aggregator=AGGREGATORS)
    target = Export(saved, out, format, push, public)
    if folders is not None:
        if saved.config["task"] != "video":
            raise UsageError(f"{model} is a Q-Net, which flags nothing. --calibrate is for video detectors.")
        rate = saved.config["data"]["rate"]
        source = Source("real", folders, "video", data_dir=data_dir, face_model=face_model, rate=rate)
        saved = replace(saved, calibration=CALIBRATOR.for_export(saved, source, false_alarms))
    target.write(saved, TASKS[saved.config["task"]].paths, convert)


def export_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a model as safetensors or ONNX, and can calibrate it and upload it.

    qnetjax export --model=runs/qnet --out=my_model
    qnetjax export --model=shipped --out=my_model --calibrate honest_videos
    qnetjax export --model=shipped_quality --out=my_onnx --format=onnx
    """
    _add_face_model(parser)
    cli.add_data_dir(parser)
    return cli.run_export(export, parser, arguments)


def _add_data(parser: Parser, help: str, several: bool = False) -> None:
    """Adds `--dataset`, `--data` and the flags that go with them."""
    add_dataset_flags(parser, [*datasets.VIDEOS, _GENERATED], help, several)
    _add_face_model(parser)


def _is_videos(parser: Parser, dataset: str | None, folder: Any) -> bool:
    """Says whether --dataset and --data name videos. With no --dataset, their folder has real/ or fake/."""
    if dataset in (None, _GENERATED) and not folder:
        parser.error("give --data")
    if dataset:
        return dataset != _GENERATED
    return any(Path(folder, kind).is_dir() for kind in ("real", "fake"))


def _refuse_videos(parser: Parser, folder: str) -> None:
    """Refuses a folder of videos without real/ and fake/, which would be taken for generated faces."""

    def holds(suffixes: frozenset[str]) -> bool:
        return any(path.suffix.lower() in suffixes for path in Path(folder).rglob("*"))

    if not holds(IMAGE_SUFFIXES) and holds(VIDEO_SUFFIXES):
        parser.error(f"the videos in {folder} need the folders real/ and fake/, or a --dataset")


def reproduce_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Trains and scores every method of one of the paper's tables.

    qnetjax reproduce videos --out=videos --data ffiw=FFIW10K-v1-release
    qnetjax reproduce quality --out=trial --scale=smoke
    """
    return run_reproduce(qnetjax, ("videos", "aggregation", "quality"), parser, arguments)


_COMMANDS = {
    "detect": detect_command,
    "evaluate": evaluate_command,
    "export": export_command,
    "filter": filter_command,
    "prepare": prepare_command,
    "reproduce": reproduce_command,
    "score": score_command,
    "study": study_command,
}
_EXAMPLES = """
  qnetjax detect clip.mp4 --out=out
  qnetjax --config=qnet_demo
  qnetjax --config=qnet --config.data.source=generated_faces"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the program, and returns its exit status."""
    return cli.run_program(qnetjax, _COMMANDS, "qnetjax.tasks.TASKS", arguments, _EXAMPLES)


if __name__ == "__main__":
    sys.exit(main())
