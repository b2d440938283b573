"""python -m benchmarks.false_alarms HONEST_FOLDER... --out=DIR [--every=N] [--thorough] [--write]

The share of honest files on which each check of magjax-check fires, and on which any does. A check's share is
of all files, also of those that it does not apply to. It resumes, and DIR has the report.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import magjax_check
from benchmarks.tables import wilson
from forensics_base.locations import write_json
from forensics_core import process
from input_pipeline.media import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from input_pipeline.media.files import find_inputs

_FLAGGING = "splice", "clones", "faces", "provenance"


def shares(files: Sequence[dict[str, Any]]) -> dict[str, float]:
    flags = [{name for name, finding in findings.items() if finding["flagged"]} for findings in files]
    counts = {name: sum(name in each for each in flags) for name in _FLAGGING} | {
        "any": sum(map(bool, flags))
    }
    return {name: round(count / len(files), 4) for name, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--out", required=True)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file of each folder")
    parser.add_argument("--thorough", action="store_true")
    parser.add_argument("--write", action="store_true", help="put the figure where the report reads it")
    flags = parser.parse_args()
    process.cache_compilations()
    process.keep_freed_memory(up_to=32 * 2**20)
    sets = {
        folder: find_inputs([folder], IMAGE_SUFFIXES | VIDEO_SUFFIXES).files[:: flags.every]
        for folder in flags.folders
    }
    sets["all"] = [path for paths in sets.values() for path in paths]
    results = magjax_check.check(sets["all"], flags.out, resume=True, thorough=flags.thorough)
    from forensics_core.checking import FAILED

    found = {result["path"]: result["findings"] for result in results if not result["error"]}
    if any(each["note"].startswith(FAILED) for findings in found.values() for each in findings.values()):
        raise SystemExit("A check could not be run, so the figures would be too low.")

    print(f"| honest files | count | {' | '.join(_FLAGGING)} | any |\n{'| --- ' * (3 + len(_FLAGGING))}|")
    totals = []
    for name, paths in sets.items():
        figures = shares(files := [found[path] for path in paths if path in found])
        totals.append({"honest": len(files), "any": figures["any"]})
        low, high = wilson(figures["any"], len(files))
        cells = " | ".join(f"{share:.0%}" for share in figures.values())
        print(f"| {name} | {len(files)} | {cells} ({100 * low:.0f}–{100 * high:.0f}) |")
    if flags.write:
        from magjax_check.checks import MEASURED  # only now, as JAX is imported after the settings above

        model = json.loads(Path(flags.out, "results.json").read_bytes())["model"]
        # By the interval's lower end, so that a tiny set's bad luck does not count.
        worst = max(totals, key=lambda each: wilson(each["any"], int(each["honest"]))[0])
        write_json(
            MEASURED[model], {"version": 1, "honest": len(files), "false_alarms": figures, "worst": worst}
        )


if __name__ == "__main__":
    main()
