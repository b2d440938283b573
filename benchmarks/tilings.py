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
from input_pipeline.faces.tracking import RATE
from input_pipeline.media.pixels import resize
from input_pipeline.media.video import Frames, write_video
from input_pipeline.sources import Source, open_source
from qnetjax.video_evaluation import TITLES, statistics

Clip = Sequence[np.ndarray] | np.ndarray
PEOPLE = (2, 3, 4)


def write_tiling(
    out: Path,
    name: str,
    clips: Sequence[Clip],
    fake: bool,
    cell: int,
    rng: np.random.Generator,
    rate: int = RATE,
) -> None:
    """Tiles the clips at random places and sizes. The first clip is the fake, if there is one."""
    shape = min(map(len, clips)), 2 * cell, 2 * cell, 3
    frames, mask = np.full(shape, 90, np.uint8), np.zeros(shape, np.uint8)
    for index, (clip, place) in enumerate(zip(clips, rng.permutation(4), strict=False)):
        height, width = np.multiply(
            clip[0].shape[:2], rng.uniform(0.55, 1) * cell / max(clip[0].shape)
        ).astype(int)
        top, left = cell * (place // 2) + (cell - height) // 2, cell * (place % 2) + (cell - width) // 2
        frames[:, top : top + height, left : left + width] = [
            resize(f, height, width) for f in clip[: shape[0]]
        ]
        mask[:, top : top + height, left : left + width] = 255 * (index == 0)
    for kind, pixels in {"fake": frames, "masks": mask}.items() if fake else [("real", frames)]:
        (out / kind).mkdir(parents=True, exist_ok=True)
        write_video(out / kind / f"{name}.mp4", zip(np.arange(shape[0]) / rate, pixels, strict=True))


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
