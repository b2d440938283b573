"""The command lines of `qnetjax evaluate` and `qnetjax study`."""

from argparse import Namespace
from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import (
    add_for_each_set,
    add_with_trained_on,
    as_list,
    finish,
    refuse_repeats,
)
from qnetjax.commands import add_data, add_face_model, is_videos, refuse_videos

_MODEL = "a workdir, an exported folder, or shipped"
_CROPPED = "each file shows one cropped face"


def evaluate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures video detectors against labels, or a Q-Net against training progress.

    qnetjax evaluate --dataset=ffiw --data=FFIW10K-v1-release --out=out --model=runs/ffiw
    qnetjax evaluate --data=UADFV --data=more_videos --manifest=videos.csv --out=out
    qnetjax evaluate --data=generated_faces --out=out
    """
    refuse_repeats(parser)
    add_data(
        parser, "a download; a folder with real/ and fake/; or, for a Q-Net, generated faces", several=True
    )
    add_for_each_set(parser, "--manifest", "CSV", "lists videos, with the columns video and label")
    choices = "train, validation, test or all (default: a data set's validation, a manifest's test)"
    add_for_each_set(parser, "--split", "NAME", choices)
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", _MODEL)
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's videos, in columns path and score")
    parser.add_argument("--cropped", action="store_true", help=_CROPPED)
    add_with_trained_on(parser)
    flags = parser.parse_args(arguments)
    names, folders, splits = as_list(flags.dataset), as_list(flags.data), as_list(flags.split)
    first = Namespace(dataset=next(iter(names), None), data=next(iter(folders), None))
    if flags.scores or flags.manifest or is_videos(parser, first):
        return finish(flags.out, qnetjax.evaluate_videos(**vars(flags)))
    if max(len(names), len(folders), len(splits)) > 1:
        parser.error(f"with no real/ or fake/, {first.data} is for a Q-Net, which takes one set at a time")
    refuse_videos(parser, folders[0])
    options = {"split": splits[0] if splits else "all", "with_trained_on": flags.with_trained_on}
    return finish(flags.out, qnetjax.evaluate_quality(flags.out, folders[0], flags.models, **options))


def study_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a study of face quality for raters, or analyses their answers.

    qnetjax study faces --cropped --design=pairs --out=study
    qnetjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("paths", metavar="PATH", nargs="*", help="an image, or a folder with its subfolders")
    parser.add_argument(
        "--design", choices=("pairs", "levels"), help="the better of two faces, or five levels"
    )
    parser.add_argument("--count", type=int, help="the most questions (default: 100)")
    parser.add_argument("--model", help=f"{_MODEL} (default: shipped)")
    parser.add_argument("--cropped", action="store_true", help=_CROPPED)
    add_face_model(parser)
    cli.add_ratings(parser)
    cli.add_resume(parser)
    return cli.finish_study(qnetjax, parser, parser.parse_intermixed_args(arguments), ("paths", "design"))
