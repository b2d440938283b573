"""`magjax evaluate`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.lazy import on_first_use
from magjax.commands._flags import MODEL, add_dataset

__getattr__ = on_first_use(__name__, {"evaluate": "magjax.evaluation.command"})


def main(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores detectors against masks.

    magjax evaluate --dataset=casia1 --data=CASIA1 --out=out --model=shipped --model=noi
    magjax evaluate --images=forged --masks=masks --out=out --model=runs/mag --maps=other_tool
    """
    add_dataset(parser, required=False)
    parser.add_argument("--split", default="test", help="of the data set (default: test)")
    parser.add_argument("--images", metavar="DIR", help="spliced images, in place of a data set")
    parser.add_argument("--masks", metavar="DIR", help="their masks, named like them; white is spliced")
    parser.add_argument("--authentic", metavar="DIR", help="untouched images, for image AUC and false alarms")
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", MODEL)
    cli.add_repeated(parser, "--maps", "maps", "DIR", "another tool's maps, named like the images")
    parser.add_argument(
        "--degrade", default="", help="messenger, screenshot, or steps like scale:0.5,jpeg:70"
    )
    parser.add_argument("--robustness", action="store_true", help="sweep JPEG quality, scale, blur and noise")
    parser.add_argument("--strict_only", action="store_true", help="skip the paper's second pass at 512×512")
    flags = parser.parse_args(arguments)
    from forensics_core.reports.outputs import as_text
    from magjax.evaluation.summary import TITLES

    metrics = magjax.evaluate(**vars(flags))
    print(as_text("method", metrics, TITLES))
    return cli.finish(flags.out, (figures["skipped"] for figures in metrics.values()))
