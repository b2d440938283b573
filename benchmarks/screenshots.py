"""python -m benchmarks.screenshots verdicts|long|pages FOLDER... [--count=N] [--each=N] [--checks=NAME,...]

verdicts: puts N photos from the folders into made-up screenshots, `--each` in so many of the styles, and
counts the verdicts of magjax-check that differ from the bare photo's. Every second screenshot is a JPEG.
long: the CPU seconds of a 600×12800 chat with N photos, and of those photos alone.
pages: for N pictures of each folder, how many are taken for one photo, for a page with photos, and for a page
with none. It runs no model.
"""

import argparse
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.made_up_screenshots import STYLES, screenshot
from forensics_core import process
from input_pipeline.media.files import images_in
from input_pipeline.media.images import encode, read_upright
from input_pipeline.media.pixels import at_most
from input_pipeline.media.screenshots import photo_windows, without_bars


def sample(folder: str, count: int) -> list[Path]:
    paths = images_in(folder)
    return random.Random(0).sample(paths, min(count, len(paths)))


def save(path: Path, pixels: np.ndarray) -> Path:
    format = "PNG" if path.suffix == ".png" else "JPEG"
    path.write_bytes(encode(pixels, format, quality=85, compress_level=1))
    return path


def verdicts(photos: list[np.ndarray], each: int, checks: str | None, folder: Path) -> None:
    import magjax_check

    styles, pairs = itertools.cycle(STYLES), list[tuple[Path, Path]]()
    for index, photo in enumerate(photos):
        bare = save(folder / f"{index}.png", photo)
        for style in itertools.islice(styles, each):
            pixels, _ = screenshot([photo], STYLES[style], photos[index - 1], len(pairs))
            pairs.append((bare, save(folder / f"{index} {style}.{('png', 'jpg')[len(pairs) % 2]}", pixels)))
    results = magjax_check.check(folder, folder / "out", checks=checks)
    found = {Path(result["path"]): result["findings"] for result in results}
    flags = {
        path: {name for name, finding in own.items() if finding["flagged"]} for path, own in found.items()
    }
    for bare, page in pairs:
        for name in flags[bare] ^ flags[page]:
            print(
                f"{page.name}: {name} {found[bare][name]['score']} alone, {found[page][name]['score']} in it"
            )
    flagged = sum(bool(flags[bare]) for bare, _ in pairs)
    differing = sum(flags[bare] != flags[page] for bare, page in pairs)
    print(
        f"In {differing} of {len(pairs)} screenshots a check's verdict differs. Alone, {flagged} are flagged."
    )


def long_chat(photos: list[np.ndarray], checks: str | None, folder: Path) -> None:
    import magjax_check

    page, _ = screenshot(photos, STYLES["doodles"], photos[0], width=600, height=12800)
    bare = [save(folder / f"{index}.png", photo) for index, photo in enumerate(photos)]
    chat = [save(folder / "chat.png", page)]
    for name, paths in ("warming up", bare), ("the photos", bare), ("the chat", chat):
        start = time.process_time()
        results = magjax_check.check(paths, folder / "out", checks=checks)
        print(f"{name}: {time.process_time() - start:.1f} CPU seconds. {results[0]['note'] or ''}")


def kind_of_picture(path: Path) -> str:
    pixels = read_upright(path)
    windows = photo_windows(pixels)
    return (
        "one photo" if windows == [without_bars(pixels)] else "a page with photos" if windows else "no photo"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=("verdicts", "long", "pages"))
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--each", type=int, default=3)
    parser.add_argument("--checks")
    flags = parser.parse_args()
    if flags.what == "pages":
        for name in flags.folders:
            print(f"{name}: {dict(Counter(map(kind_of_picture, sample(name, flags.count))))}")
        return
    process.cache_compilations()
    process.keep_freed_memory(up_to=32 * 2**20)
    paths = [path for name in flags.folders for path in sample(name, flags.count // len(flags.folders))]
    # An app shrinks a photo to fit, and it is that photo which the screenshot is compared with.
    photos = [at_most(read_upright(path), 420 if flags.what == "long" else 720) for path in paths]
    with tempfile.TemporaryDirectory() as folder:
        if flags.what == "long":
            long_chat(photos, flags.checks, Path(folder))
        else:
            verdicts(photos, flags.each, flags.checks, Path(folder))


if __name__ == "__main__":
    main()
