"""The command lines of `magjax evaluate`, `magjax kid` and `magjax study`."""

from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.evaluation_flags import add_for_each_set, add_with_trained_on, finish, refuse_repeats
from magjax.commands import add_dataset


def evaluate_command(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores detectors against masks.

    magjax evaluate --dataset=casia1 --data=CASIA1 --dataset=columbia --data=COLUMBIA --out=out
    magjax evaluate --images=forged --masks=masks --out=out --model=runs/mag --maps=other_tool
    magjax evaluate --manifest=photos.csv --out=out --model shipped noi
    """
    refuse_repeats(parser)
    add_dataset(parser, required=False)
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
    models = "a workdir, an exported folder, or shipped, clones, noi, cfa or dct"
    cli.add_repeated(parser, "--model", "models", "MODEL", models)
    cli.add_repeated(parser, "--maps", "maps", "DIR", "another tool's maps, named like the images")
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
