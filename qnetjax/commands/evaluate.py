"""`qnetjax evaluate`."""

from collections.abc import Sequence

import qnetjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from qnetjax.commands._flags import MODEL, add_data, is_videos

__getattr__ = on_first_use(
    __name__,
    {"evaluate_quality": "qnetjax.quality.evaluation", "evaluate_videos": "qnetjax.video.evaluation"},
)


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures video detectors against labels, or a Q-Net against training progress.

    qnetjax evaluate --dataset=ffiw --data=FFIW10K-v1-release --out=out --model=runs/ffiw
    qnetjax evaluate --data=generated_faces --out=out
    """
    add_data(parser, "a download; a folder with real/ and fake/; or, for a Q-Net, generated faces")
    parser.add_argument(
        "--split", help="train, validation, test or all (default: validation; for folders, all)"
    )
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", MODEL)
    cli.add_repeated(parser, "--scores", "scores", "CSV", "another tool's videos, in columns path and score")
    parser.add_argument("--cropped", action="store_true", help="each file shows one cropped face")
    flags = parser.parse_args(arguments)
    from forensics_core.reports.outputs import as_text

    if is_videos(parser, flags) or flags.scores:
        from qnetjax.video.evaluation import TITLES

        metrics = qnetjax.evaluate_videos(**vars(flags))
        print(as_text("method", metrics, TITLES))
    else:
        from qnetjax.quality.metrics import TITLES

        metrics = qnetjax.evaluate_quality(flags.out, flags.data, flags.models, split=flags.split or "all")
        for name, figures in metrics.items():
            print(as_text(name, {**figures["generators"], "(mean)": figures}, TITLES), end="\n\n")
    return cli.finish(flags.out, (figures["skipped"] for figures in metrics.values()))
