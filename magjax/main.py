"""The `magjax` command. Each subcommand parses its flags and makes one public call."""

import sys
from collections.abc import Sequence

import magjax
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.program import run_program

_EXAMPLES = """
  magjax detect photo.jpg --out=out
  magjax --config=mag_demo
  magjax --config=mag_small --config.data.photos=my_photos --workdir=runs/mine"""
_DATASETS = "fantastic_reality, casia2, casia1, carvalho, columbia or realistic_tampering"
_MODEL = "a workdir, an exported folder, or shipped, noi, cfa or dct"


def _detect(parser: Parser, arguments: Sequence[str]) -> int:
    """Marks regions of photos that look pasted in.

    magjax detect photo.jpg --out=out
    magjax detect photos --out=out --second_opinions
    """
    cli.add_paths(parser)
    parser.add_argument("--model", help=f"{_MODEL} (default: shipped)")
    parser.add_argument("--second_opinions", action="store_true", help="add NOI, CFA and DCT to the report")
    flags = parser.parse_intermixed_args(arguments)
    from forensics_core.ranking import THRESHOLD

    results = magjax.detect(**vars(flags))
    scores = [result["score"] for result in results if not result["error"]]
    print(f"{sum(score > THRESHOLD for score in scores)} of {len(scores)} flagged. A score is not proof.")
    return cli.finish(flags.out, (result["error"] for result in results))


def _evaluate(parser: Parser, arguments: Sequence[str]) -> int:
    """Scores detectors against masks.

    magjax evaluate --dataset=casia1 --data=CASIA1 --out=out --model=shipped --model=noi
    magjax evaluate --images=forged --masks=masks --out=out --model=runs/mag --maps=other_tool
    """
    _add_dataset(parser, required=False)
    parser.add_argument("--split", default="test", help="of the data set (default: test)")
    parser.add_argument("--images", metavar="DIR", help="spliced images, in place of a data set")
    parser.add_argument("--masks", metavar="DIR", help="their masks, named like them; white is spliced")
    parser.add_argument("--authentic", metavar="DIR", help="untouched images, for image AUC and false alarms")
    cli.add_out(parser)
    cli.add_repeated(parser, "--model", "models", "MODEL", _MODEL)
    cli.add_repeated(parser, "--maps", "maps", "DIR", "another tool's maps, named like the images")
    parser.add_argument(
        "--degrade", default="", help="messenger, screenshot, or steps like scale:0.5,jpeg:70"
    )
    parser.add_argument("--robustness", action="store_true", help="sweep JPEG quality, scale, blur and noise")
    parser.add_argument("--strict_only", action="store_true", help="skip the paper's second pass at 512×512")
    flags = parser.parse_args(arguments)
    from forensics_core.outputs import as_text
    from magjax.evaluation.summary import TITLES

    metrics = magjax.evaluate(**vars(flags))
    print(as_text("method", metrics, TITLES))
    return cli.finish(flags.out, (figures["skipped"] for figures in metrics.values()))


def _prepare(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns a downloaded data set into TFDS records.

    magjax prepare --dataset=casia2 --data=CASIA2 --data_dir=gs://BUCKET/tfds
    """
    _add_dataset(parser, required=True)
    flags = parser.parse_args(arguments)
    lists = {"train_list": flags.train_list, "test_list": flags.test_list}
    prepared = magjax.prepare(flags.dataset, flags.data, flags.data_dir, **lists)
    counts = {split: f"{n.spliced} spliced, {n.authentic} authentic" for split, n in prepared.counts.items()}
    return cli.finish_preparing(prepared, counts)


def _retouch(parser: Parser, arguments: Sequence[str]) -> int:
    """Shows what a run's retoucher has learnt.

    magjax retouch photo.jpg --out=out --model=runs/mag
    """
    cli.add_paths(parser)
    parser.add_argument("--model", required=True, help="a workdir or export that has a retoucher")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in magjax.retouch(**vars(flags))])


def _translate(parser: Parser, arguments: Sequence[str]) -> int:
    """Turns modern photos and videos into retro ones.

    magjax translate street.jpg clip.mp4 --out=out --model=runs/modern_to_retro
    """
    cli.add_paths(parser, "an image or a video")
    parser.add_argument("--model", required=True, help="a workdir or export of modern_to_retro or cyclegan")
    parser.add_argument("--size", type=int, help="the results' short side (default: that of training)")
    flags = parser.parse_intermixed_args(arguments)
    return cli.finish(flags.out, [result["error"] for result in magjax.translate(**vars(flags))])


def _kid(parser: Parser, arguments: Sequence[str]) -> int:
    """Measures how alike two folders of pictures are.

    magjax kid out/translated retro --out=kid
    """
    parser.add_argument("first", metavar="DIR", help="such as translated photos")
    parser.add_argument("second", metavar="DIR", help="such as real retro photos")
    cli.add_out(parser)
    parser.add_argument("--inception", metavar="FILE", help="Inception-v3 as safetensors (default: DINOv2)")
    flags = parser.parse_intermixed_args(arguments)
    found = magjax.kid(**vars(flags))
    print(
        f"KID×100 {100 * found['kid']:.2f} ± {100 * found['std']:.2f}, on {found['features']}.",
        found["note"] or "",
    )
    return cli.finish(flags.out, [found["skipped"]])


def _study(parser: Parser, arguments: Sequence[str]) -> int:
    """Writes a real-or-fake study for raters, or analyses their answers.

    magjax study --real=retro --fake=out/translated --out=study
    magjax study --study=study --ratings=returned --out=out
    """
    parser.add_argument("--real", metavar="DIR", help="real photos")
    cli.add_repeated(parser, "--fake", "fake", "DIR", "one method's pictures")
    parser.add_argument("--count", type=int, help="the most pictures from each folder (default: 50)")
    cli.add_ratings(parser)
    return cli.finish_study(magjax, parser, parser.parse_args(arguments), ("real", "fake"))


def _export(parser: Parser, arguments: Sequence[str]) -> int:
    """Saves a run's model as safetensors and JSON.

    magjax export --model=runs/mag_dino --out=my_model --calibrate
    """
    cli.add_export_flags(parser)
    parser.add_argument("--calibrate", action="store_true", help="fit map and score on the held-out photos")
    flags = parser.parse_args(arguments)
    magjax.export(**vars(flags))
    print(f"Exported. To use it, give --model={flags.out}")
    return 0


def _add_dataset(parser: Parser, required: bool) -> None:
    parser.add_argument("--dataset", metavar="NAME", required=required, help=_DATASETS)
    parser.add_argument("--data", metavar="DIR", help="the data set as downloaded")
    cli.add_data_dir(parser)
    parser.add_argument("--train_list", metavar="FILE", help="names FantasticReality's Rough images")
    parser.add_argument("--test_list", metavar="FILE", help="names FantasticReality's Realistic images")


def main(arguments: Sequence[str] | None = None) -> int:
    return run_program(
        magjax,
        (_detect, _evaluate, _prepare, _retouch, _translate, _kid, _study, _export),
        arguments,
        _EXAMPLES,
    )


if __name__ == "__main__":
    sys.exit(main())
