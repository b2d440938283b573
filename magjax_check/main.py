"""The `magjax-check` program. Slow imports stand inside functions, so that `--help` answers at once."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli
from forensics_core.cli import Parser
from forensics_core.cli.program import run_command
from forensics_core.training import process


def check(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    checks: str | Iterable[str] | None = None,
    trust: PathLike | None = None,
    face_model: PathLike | None = None,
    generated_model: PathLike | None = None,
    resume: bool = False,
) -> list[dict[str, Any]]:
    """Runs the checks that apply to each photo or video. Writes `results.json` and `report.html` to `out`.

    Each result has `path`, `error`, `sha256` and `findings`, by check. A check that cannot be run says so in
    its `note`, and the others go on. Raises `UsageError`.
    """
    from forensics_core.reports.runner import run
    from magjax_check.command import Check

    return run(Check.of(checks, trust, face_model, generated_model), paths, out, resume)


def _command(parser: Parser, arguments: Sequence[str]) -> int:
    """Says what can be known of photos and videos: pasted or copied parts, swapped faces, and provenance.

    magjax-check inbox --out=out
    magjax-check photo.jpg --out=out --checks=provenance --trust=C2PA-TRUST-LIST.pem
    magjax-check --serve
    magjax-check --download
    """
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help="a photo, a video, or a folder with its subfolders")
    add("--out", metavar="DIR", help="receives the report and the results")
    cli.add_resume(parser)
    names = "splice, clones, generated, faces, provenance"
    add("--checks", metavar="NAME,...", help=f"some of {names} (default: all), or other methods")
    add("--trust", metavar="PEM", help="the authorities whose signers of Content Credentials you trust")
    add("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")
    add(
        "--generated_model",
        metavar="HUB_ID_OR_DIR",
        help="Community Forensics, as OwensLab/commfor-model-384",
    )
    add("--serve", action="store_true", help="open a page on this machine to drop files on")
    add("--port", metavar="N", type=int, help="of that page (default: a free one)")
    add("--download", action="store_true", help="only fetch the checks' models, to work offline afterwards")
    flags = vars(parser.parse_intermixed_args(arguments))
    serving, port = flags.pop("serve"), flags.pop("port")
    if flags.pop("download"):
        if any([serving, port is not None, *(flags.pop(key) for key in ("paths", "out", "resume"))]):
            parser.error("--download checks no files: leave out PATH, --out, --resume, --serve and --port")
        from magjax_check.offline import download

        return download(**flags)
    if serving:
        if any([flags.pop(key) for key in ("paths", "out", "resume")]):
            parser.error("--serve takes its files from the page: leave out PATH, --out and --resume")
        from magjax_check.serving import serve

        return serve(port or 0, **flags)
    process.warm_heap()
    if not (flags["paths"] and flags["out"]) or port is not None:
        parser.error("give either PATH and --out, or --serve and perhaps --port, or --download")
    from magjax_check.command import is_incomplete

    results = check(**flags)
    findings = [
        result["findings"].values() for result in results if result["findings"] or not result["error"]
    ]
    flagged = sum(any(finding["flagged"] for finding in each) for each in findings)
    unread = f" Not read: {len(results) - len(findings)}." * (len(results) > len(findings))
    print(f"{flagged} of {len(findings)} flagged.{unread} A flag is not proof, and nor is the lack of one.")
    return cli.finish(flags["out"], map(is_incomplete, results))


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("magjax-check", _command, arguments)


if __name__ == "__main__":
    sys.exit(main())
