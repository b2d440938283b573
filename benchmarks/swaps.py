"""python -m benchmarks.swaps OUT [--swaps DIR ...] [--honest DIR ...] [--model MODEL]

What `qnetjax evaluate` does not measure of a face-swap detector. A folder of --swaps has real/ and fake/,
whose videos pair up in the order of their names: each real one gets a fifth of its fake. Photos of --honest
are saved in four codecs. It resumes, and OUT has the reports.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import qnetjax
from benchmarks.tables import as_text
from forensics_core import process
from forensics_core.metrics import THRESHOLD
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.files import images_in
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import at_most, resize
from input_pipeline.media.video import Frames, write_video

_QUALITIES = {"JPEG": 75, "WEBP": 75, "HEIF": 50, "AVIF": 50}
_FRAMES = 10 * RATE
_SWAPPED = range(2 * _FRAMES // 5, 3 * _FRAMES // 5)


def write_partial_swaps(source: Path, out: Path) -> None:
    """Writes each real clip, played to and fro for ten seconds, with and without two seconds of its fake."""
    for real, fake in zip(*(sorted(source.glob(f"{kind}/*")) for kind in ("real", "fake")), strict=True):
        clips = [[pixels for _, pixels in Frames(path, RATE)] for path in (real, fake)]
        length = min(map(len, clips))
        order = np.resize([*range(length), *range(length - 2, 0, -1)], _FRAMES)
        for kind in "real", "fake":
            (out / kind).mkdir(parents=True, exist_ok=True)
            frames = (clips[kind == "fake" and n in _SWAPPED][index] for n, index in enumerate(order))
            timed = ((n / RATE, resize(pixels, *clips[0][0].shape[:2])) for n, pixels in enumerate(frames))
            write_video(out / kind / real.name, timed)


def write_codecs(folder: Path, out: Path) -> None:
    for path in images_in(folder):
        pixels = at_most(read_upright(path), 1024)
        for codec, quality in _QUALITIES.items():
            (out / codec).mkdir(parents=True, exist_ok=True)
            (out / codec / f"{path.stem}.{codec.lower()}").write_bytes(encode(pixels, codec, quality=quality))


def figures(results: Sequence[dict[str, Any]]) -> dict[str, float]:
    judged = [result for result in results if result["score"] is not None]
    stretches = [[each for track in result["tracks"] for each in track["stretches"]] for result in judged]
    start, end = _SWAPPED.start / RATE, _SWAPPED.stop / RATE
    timed = [
        result["score"] > THRESHOLD
        and bool(own)
        and all(start - 1 <= s["start"] < s["end"] <= end + 1 for s in own)
        for result, own in zip(judged, stretches, strict=True)
    ]
    flagged = float(np.mean([result["score"] > THRESHOLD for result in judged]))
    return {
        "judged": len(judged),
        "flagged": flagged,
        "flagged, and timed to a second": float(np.mean(timed)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--swaps", type=Path, nargs="+", default=[])
    parser.add_argument("--honest", type=Path, nargs="+", default=[])
    parser.add_argument("--model", default="shipped")
    flags = parser.parse_args()
    process.keep_freed_memory()
    rows = {}
    for write, folders in (write_partial_swaps, flags.swaps), (write_codecs, flags.honest):
        for folder in folders:
            if not (made := flags.out / "inputs" / folder.name).exists():
                write(folder, draft := made.with_name(f"{made.name}.draft"))
                draft.rename(made)
            report = flags.out / "reports" / Path(flags.model).name / folder.name
            results = qnetjax.detect(made, report, flags.model, resume=True)
            for kind in sorted(made.iterdir()):
                rows[f"{folder.name}, {kind.name}"] = figures(
                    [r for r in results if Path(r["path"]).parent == kind]
                )
    print(as_text("files", rows, {key: key for row in rows.values() for key in row}))


if __name__ == "__main__":
    main()
