"""The `magjax-check` program. Slow imports stand inside functions, so that `--help` answers at once."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from forensics_base.locations import PathLike
from forensics_core import cli, process
from forensics_core.cli import Parser, run_command


def check(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    checks: str | Iterable[str] | None = None,
    trust: PathLike | Iterable[PathLike] | None = None,
    face_model: PathLike | None = None,
    generated_model: PathLike | None = None,
    against: PathLike | Iterable[PathLike] | None = None,
    resume: bool = False,
    with_originals: bool = False,
    calibrate: PathLike | Iterable[PathLike] | None = None,
    false_alarms: float = cli.FALSE_ALARMS,
    from_list: PathLike | None = None,
    scores_only: bool = False,
    cluster: str | None = None,
    thorough: bool = False,
) -> Sequence[dict[str, Any]]:
    """Runs the checks that apply to each photo or video. Writes `results.json` and `report.html` to `out`.

    Each result has `path`, `error`, `sha256` and `findings`, by check. A check that cannot be run says so in
    its `note`, and the others go on. `against` names your own files or folders, to look for copies in.
    `calibrate` names folders of honest files, of whose kind all checks together flag at most `false_alarms`.
    `with_originals` puts the files' private metadata and full paths in the report. `thorough` takes the
    larger models, which an accelerator always gets. `from_list`, `scores_only` and `cluster` are the
    flags of docs/cluster.md. Raises `UsageError`.
    """
    from forensics_core.runner import run
    from magjax_check.checks import CheckAll

    command = CheckAll.from_flags(
        checks,
        trust,
        face_model,
        generated_model,
        against=against,
        calibrate=calibrate,
        false_alarms=false_alarms,
        thorough=thorough,
    )
    return run(command, paths, out, resume, with_originals, from_list, scores_only, cluster)


def _command(parser: Parser, arguments: Sequence[str]) -> int:
    """Says what can be known of photos and videos: pasted or copied parts, swapped faces, and provenance.

    magjax-check inbox --out=out
    magjax-check inbox --out=out --against=archive
    magjax-check photo.jpg --out=out --checks=provenance --trust=C2PA-TRUST-LIST.pem
    magjax-check --serve --cases=cases
    magjax-check --download
    """
    add = parser.add_argument
    cli.add_paths(parser, "a photo, a video, a ZIP, a PDF", needs_out=False)
    names = "splice, clones, generated, faces, provenance"
    add("--checks", metavar="NAME,...", help=f"some of {names} (default: all), methods or models")
    add("--thorough", action="store_true", help="use the larger, slower models, as on an accelerator")
    archive = "find copies of each file here, and mark what differs (the check comparison); may be repeated"
    add("--against", metavar="DIR", action="append", help=archive)
    authorities = "a list of the authorities that you trust, for signers or for time stamps; may be repeated"
    add("--trust", metavar="PEM", action="append", help=authorities)
    add("--face_model", metavar="FILE", help="YuNet's file, or cascade (default: the hub's)")
    community_forensics = "Community Forensics, as OwensLab/commfor-model-384"
    add("--generated_model", metavar="HUB_ID_OR_DIR", help=community_forensics)
    honest = "set all thresholds on your own honest files, so that they share one rate; may be repeated"
    add("--calibrate", metavar="HONEST_DIR", action="append", help=honest)
    cli.add_false_alarms(parser)
    add("--serve", action="store_true", help="open a page on this machine to drop files on")
    add("--port", metavar="N", type=int, help="of that page (default: a free one)")
    add("--cases", metavar="DIR", help="keeps that page's cases (default: they are deleted on exit)")
    add("--download", action="store_true", help="only fetch the checks' models, to work offline afterwards")
    flags = parser.parse_intermixed_args(arguments)
    chosen = {key: getattr(flags, key) for key in ("checks", "trust", "face_model", "generated_model")}
    chosen |= {"calibrate": flags.calibrate, "false_alarms": flags.false_alarms, "thorough": flags.thorough}
    options = {key: getattr(flags, key) for key in ("resume", "from_list", "scores_only", "cluster")}
    for_files = flags.paths or flags.out or any(options.values())
    if flags.cases is not None and not flags.serve:
        parser.error("--cases is for --serve")
    if flags.download:
        if for_files or flags.against or flags.serve or flags.port is not None:
            others = "PATH, --out and their flags, --against, --serve and --port"
            parser.error(f"--download checks no files: leave out {others}")
        from magjax_check.checks import CheckAll

        return CheckAll.from_flags(**chosen).download()
    chosen["against"] = flags.against
    if flags.serve:
        if for_files:
            parser.error("--serve takes its files from the page: leave out PATH, --out and their flags")
        from magjax_check.server import serve

        return serve(flags.port or 0, flags.with_originals, flags.cases, **chosen)
    process.warm_heap()
    if not ((flags.paths or flags.from_list) and flags.out) or flags.port is not None:
        parser.error("give either PATH and --out, or --serve and perhaps --port, or --download")
    from magjax_check.checks import is_incomplete

    results = check(flags.paths, flags.out, with_originals=flags.with_originals, **options, **chosen)
    read = (result["findings"].values() for result in results if result["findings"] or not result["error"])
    flags_by_file = Counter(any(finding["flagged"] for finding in findings) for findings in read)
    flagged, count = flags_by_file[True], flags_by_file.total()
    unread = f" Not read: {len(results) - count}." if len(results) > count else ""
    print(f"{flagged} of {count} flagged.{unread} A flag is not proof, and nor is the lack of one.")
    return cli.finish(flags.out, map(is_incomplete, results), flags.scores_only)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the program, and returns its exit status."""
    return run_command("magjax-check", _command, arguments)


if __name__ == "__main__":
    sys.exit(main())
