"""The commands of `magjax`: each one's flags, beside its public function where that is short.

Slow imports stand inside functions, so that `--help` answers at once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import magjax
from forensics_base.errors import UsageError
from forensics_base.locations import PathLike
from forensics_core import cli, process
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import (
    add_dataset_flags,
    add_for_each_set,
    add_with_trained_on,
    finish,
    refuse_repeats,
)
from input_pipeline import datasets
from input_pipeline.datasets import SPLICES

_MODEL = (
    "a workdir, an export of either format, hf://OWNER/NAME, shipped, shipped_base, clones, noi, cfa or dct"
)
_SIZES = range(32, 1025)


def detect(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike | Callable[..., Any] | None = None,
    *,
    second_opinions: bool = False,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Writes `maps/`, `results.json` and `report.html` to `out`, and returns the results.

    A file that fails has its `error` set. `second_opinions` adds NOI, CFA and DCT to the report. `resume`
    does only what an earlier run into `out` left undone. `with_originals` puts the files' private metadata
    and full paths in the report. The other arguments are the flags of docs/cluster.md. Raises `UsageError`.
    """
    from forensics_core.models import or_default
    from forensics_core.runner import run
    from magjax.checks import DetectSplices

    command = DetectSplices(or_default(model), second_opinions)
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def detect_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Marks regions of photos that look pasted in.

    magjax detect photo.jpg --out=out
    magjax detect photos --out=out --second_opinions
    """
    cli.add_paths(parser)
    parser.add_argument("--model", help=f"{_MODEL} (default: shipped, or shipped_base on an accelerator)")
    parser.add_argument("--second_opinions", action="store_true", help="add NOI, CFA and DCT to the report")
    flags = cli.parse_paths(parser, arguments)
    process.warm_heap()
    results = detect(**vars(flags))
    print(f"{cli.count_flags(results)}. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results), flags.scores_only)


def retouch(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike,
    *,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Writes `retouched/`, `attention/`, `results.json` and `report.html` to `out`, and returns the results.

    Pictures have the square size that the retoucher was trained at. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax.image_to_image import Retouch

    command = Retouch(model)
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def retouch_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Shows what a run's retoucher has learnt.

    magjax retouch photo.jpg --out=out --model=runs/mag
    """
    cli.add_paths(parser)
    parser.add_argument("--model", required=True, help="a workdir or export that has a retoucher")
    flags = cli.parse_paths(parser, arguments)
    return cli.finish(flags.out, [result["error"] for result in retouch(**vars(flags))])


def translate(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    model: PathLike,
    *,
    size: int | None = None,
    resume: bool = False,
    with_originals: bool = False,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
) -> Sequence[dict[str, Any]]:
    """Writes `translated/`, `results.json` and `report.html` to `out`, and returns the results.

    Photos and videos keep their shape, with a short side of `size`, or that of training. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax.image_to_image import Translate

    if size is not None and size not in _SIZES:
        raise UsageError(f"--size must be from {_SIZES[0]} to {_SIZES[-1]}, not {size}.")
    command = Translate(model, size)
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def translate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns modern photos and videos into retro ones.

    magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro
    """
    cli.add_paths(parser, "an image or a video")
    parser.add_argument("--model", required=True, help="a workdir or export of modern_to_retro or cyclegan")
    parser.add_argument("--size", type=int, help="the results' short side (default: that of training)")
    flags = cli.parse_paths(parser, arguments)
    return cli.finish(flags.out, [result["error"] for result in translate(**vars(flags))])


def evaluate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores detectors against masks.

    magjax evaluate --dataset=casia1 --data=CASIA1 --dataset=columbia --data=COLUMBIA --out=out
    magjax evaluate --images=forged --masks=masks --out=out --model=runs/mag --maps=other_tool
    magjax evaluate --manifest=photos.csv --out=out --model shipped noi
    """
    refuse_repeats(parser)
    _add_dataset(parser, required=False)
    parser.add_argument("--copy_moves", action="store_true", help="count CASIA's copy-moves as forgeries too")
    add_for_each_set(parser, "--images", "DIR", "spliced images")
    add_for_each_set(parser, "--masks", "DIR", "their masks, named like them; white is spliced")
    add_for_each_set(parser, "--authentic", "DIR", "untouched images, for image AUC and false alarms")
    add_for_each_set(parser, "--manifest", "CSV", "lists images, with the columns image, mask and label")
    add_for_each_set(parser, "--split", "NAME", "of a data set or manifest (default: test)")
    add_for_each_set(
        parser, "--mask_rule", "RULE", "what is spliced in unclear masks, such as dark, green or nonzero"
    )
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", _MODEL)
    cli.add_repeated(parser, "--maps", "maps", "DIR", "another tool's maps, named like the images")
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's scores, in columns path and score")
    parser.add_argument(
        "--degrade", default="", help="messenger, screenshot, or steps like scale:0.5,jpeg:70"
    )
    parser.add_argument("--robustness", action="store_true", help="sweep JPEG quality, scale, blur and noise")
    parser.add_argument("--strict_only", action="store_true", help="skip the paper's second pass at 512×512")
    add_with_trained_on(parser)
    flags = parser.parse_args(arguments)
    return finish(flags.out, magjax.evaluate(**vars(flags)))


def kid_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures how alike two folders of pictures are.

    magjax kid out/translated retro --out=kid
    magjax kid out/translated retro --out=kid --inception=timm/inception_v3.tv_in1k
    """
    refuse_repeats(parser)
    parser.add_argument("first", metavar="DIR", help="such as translated photos")
    parser.add_argument("second", metavar="DIR", help="such as real retro photos")
    cli.add_out(parser)
    networks = "timm/inception_v3.tv_in1k, or a safetensors file (default: DINOv2)"
    parser.add_argument("--inception", metavar="FILE", help=networks)
    flags = parser.parse_intermixed_args(arguments)
    from magjax.kernel_distance import headline

    found = magjax.kid(**vars(flags))
    print(f"{headline(found)}, on {found['features']}. {found['note']}")
    return cli.finish(flags.out, [found["skipped"]])


def study_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a real-or-fake study for raters, or analyses their answers.

    magjax study --real=retro --fake=out/translated --out=study
    magjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("--real", metavar="DIR", help="real photos")
    cli.add_repeated(parser, "--fake", "fake", "DIR", "one method's pictures")
    parser.add_argument("--count", type=int, help="the most pictures from each folder (default: 50)")
    cli.add_ratings(parser)
    return cli.finish_study(magjax, parser, parser.parse_args(arguments), ("real", "fake"))


def register_dataset(name: str) -> Callable[[datasets.PluginFunction], datasets.PluginFunction]:
    """Makes a function the data set `name`. Given the download's folder, it yields a dict for each image.

    The keys are `image`, `mask` (white is spliced), `label` (1 for spliced; left out, whether there is a
    mask), `split` (train, validation or test) and `group` (images that a split must not part). Only the
    first is needed. Paths start at the folder. With no splits and no groups, every image is in `test`.
    """
    return datasets.register_plugin(datasets.SPLICES, name)


def prepare_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    _add_dataset(parser, required=True)
    parser.add_argument("--copy_moves", action="store_true", help="count CASIA's copy-moves as spliced")
    cli.add_cluster(parser)
    flags = parser.parse_args(arguments)
    options = {"train_list": flags.train_list, "test_list": flags.test_list, "copy_moves": flags.copy_moves}
    prepared = datasets.prepare(flags.dataset, flags.data, flags.data_dir, cluster=flags.cluster, **options)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)


def export(
    model: PathLike,
    out: PathLike,
    *,
    calibrate: bool | PathLike | Sequence[PathLike] = False,
    step: int | None = None,
    false_alarms: float = cli.FALSE_ALARMS,
    format: str | None = None,
    push: str | None = None,
    public: bool = False,
) -> None:
    """Writes a model, without its critics, as `model.json` and `weights.safetensors`. Raises `UsageError`.

    `calibrate` names folders of honest photos, and at most `false_alarms` of such photos are then flagged.
    That works for a method such as `noi` too. With True, the photos that the run held out serve, and a run on
    composites has its map fitted as well.

    `format` may be "onnx". `push` also uploads it to the hub as OWNER/NAME, privately unless `public`.
    """
    folders = cli.honest_folders(calibrate, false_alarms)
    from forensics_core.exchange.exporting import Export
    from forensics_core.models import SavedModel, model_name
    from magjax.annotators import ANNOTATORS
    from magjax.calibration import calibration_for
    from magjax.detectors import DETECTORS, METHOD_TASK, SHIPPED_MODELS
    from magjax.methods import METHODS
    from magjax.onnx_export import convert, require_convertible
    from magjax.training import TASKS
    from magjax.translation import TRANSLATORS

    if (name := model_name(model)) in METHODS:
        if not folders:
            raise UsageError(f"{name} is not a trained model. To calibrate it, add --calibrate HONEST_DIR.")
        saved = SavedModel({"task": METHOD_TASK, "method": name, "data": {}}, {}, 0, {})
    else:
        tasks = [*(TASKS if folders is None else DETECTORS), METHOD_TASK]
        saved = SavedModel.named(model, SHIPPED_MODELS, tasks, list(METHODS), step)
    saved.require_known(annotator=ANNOTATORS, translator=TRANSLATORS)
    target = Export(saved, out, format, push, public)
    if format == "onnx":
        require_convertible(saved)
    if folders is not None:
        saved = replace(saved, calibration=calibration_for(saved, folders, false_alarms))
    weights = {name: values for name, values in saved.weights.items() if not name.endswith("critic")}
    task = saved.config["task"]
    target.write(replace(saved, weights=weights), TASKS[task].paths if task in TASKS else (), convert)


def export_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a model as safetensors or ONNX, and can calibrate it and upload it.

    magjax export --model=runs/mag_dino --out=my_model
    magjax export --model=shipped --out=my_model --calibrate honest_photos
    magjax export --model=runs/mag_dino --out=my_onnx --format=onnx --push=OWNER/NAME
    """
    return cli.run_export(export, parser, arguments)


def _add_dataset(parser: Parser, required: bool) -> None:
    """Adds `--dataset` and the flags that go with it. Where none is `required`, several may be given."""
    add_dataset_flags(parser, SPLICES, "the data set as downloaded", not required, required)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")
