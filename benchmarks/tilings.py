"""Tiles one-person clips into videos of two to four people, as OUT/real, OUT/fake and OUT/masks.

python -m benchmarks.tilings swaps UADFV OUT [MODEL ...]  # one tile is a swap; then measures the models
python -m benchmarks.tilings blends REAL_VIDEOS OUT       # one tile is self-blended; a set to train on
"""

import argparse
import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import qnetjax
from benchmarks.tables import as_text
from forensics_core import process
from forensics_core.intervals import estimate
from input_pipeline.faces.self_blends import Filming, real_and_blended
from input_pipeline.faces.tilings import PEOPLE, Clip, tiled, write_clip
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.video import Frames
from input_pipeline.sources import Source, open_source
from qnetjax.video_evaluation import TITLES, statistics


def write_tiling(
    out: Path, name: str, clips: Sequence[Clip], fake: bool, cell: int, rng: np.random.Generator
) -> None:
    """Writes the clips as one video. The first clip is the fake, if there is one."""
    frames, masks = tiled(clips, cell, 0.55, rng)
    for kind, pixels in {"fake": frames, "masks": masks}.items() if fake else [("real", frames)]:
        write_clip(out / kind / f"{name}.mp4", pixels, RATE)


def swaps(source: Path, out: Path) -> None:
    real, fake = (
        [
            [pixels for _, pixels in itertools.islice(Frames(path, RATE), 8)]
            for path in sorted(source.glob(f"{kind}/*"))
        ]
        for kind in ("real", "fake")
    )
    rng = np.random.default_rng(0)
    for people, first, swapped in itertools.product(PEOPLE, range(len(real)), (False, True)):
        others = rng.choice([i for i in range(len(real)) if i != first], people - 1, replace=False)
        clips = [(fake if swapped else real)[first], *(real[i] for i in others)]
        write_tiling(out, f"{people}_{first}", clips, swapped, 360, rng)


def blends(source: Path, out: Path) -> None:
    real = open_source(Source("real", [source], "video"))
    videos = [real.load(item) for item in real.items]
    tracks = [(found, found.rows(track)) for found in videos for track in range(len(found.labels))]
    tracks = [
        (found, rows) for found, rows in tracks if len(rows) >= 3 and found.face(rows[0]).box.side >= 48
    ]
    rng = np.random.default_rng(0)
    for number, blended in itertools.product(range(150), (False, True)):
        clips: list[Clip] = []
        for index in rng.choice(len(tracks), rng.choice(PEOPLE), replace=False):
            found, rows = tracks[index]
            faces = [found.face(row) for row in rows[rng.integers(len(rows) - 2) :][:3]]
            clips.append(real_and_blended(faces, Filming(160), rng)[blended and not clips])
        write_tiling(out, str(number), clips, blended, 200, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("swaps", "blends"))
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="*")
    flags = parser.parse_args()
    process.keep_freed_memory()
    if not flags.out.exists():
        (swaps if flags.kind == "swaps" else blends)(flags.source, flags.out)
    if flags.kind == "blends":
        return
    for name, figures in qnetjax.evaluate_videos(flags.out, flags.out, flags.models).items():
        rows = [
            r for r in json.loads((flags.out / "results.json").read_text())["results"] if r["model"] == name
        ]
        table = {
            f"{n} people": estimate(statistics([r for r in rows if f"/{n}_" in r["path"]])) for n in PEOPLE
        }
        print(as_text(name, table | {"all": figures}, TITLES))


if __name__ == "__main__":
    main()
