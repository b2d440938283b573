"""Made-up videos, in which a "face" is a bright square with two eyes, on a dark ground."""

import cv2
import numpy as np

from input_pipeline.faces.finder import Box
from input_pipeline.media.video import write_video

RED, GREEN, BLUE = (230, 70, 70), (70, 230, 70), (70, 70, 230)


def scene(*people, ground=0):
    """Each person is left, top, side and colour."""
    pixels = np.full((160, 320, 3), ground, np.uint8)
    pixels[:, :, 0] += (np.arange(320) // 10).astype(np.uint8)
    for left, top, side, colour in people:
        pixels[top : top + side, left : left + side] = colour
        for eye in left + side // 4, left + 2 * side // 3:  # or it would be too blurred to judge
            pixels[top + side // 5 :][: side // 12, eye : eye + side // 10] = 0
    return pixels


def find_squares(pixels):
    found = []
    for channel in range(3):
        stats = cv2.connectedComponentsWithStats((pixels[..., channel] > 170).astype(np.uint8))[2][1:]
        found += [
            Box(x, y, x + w, y + h) for x, y, w, h, area in stats.tolist() if min(w, h) > 0.7 * max(w, h) > 6
        ]
    return sorted(found, key=lambda box: -box.side)


def film(path, frames, rate=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, ((index / rate, frame) for index, frame in enumerate(frames)))
    return path


def write_videos(folder, count=12):
    """Two or three people a video. In a fake, one of them is red."""
    rng = np.random.default_rng(0)
    for index in range(count):
        for kind in ("real", "fake"):
            places = rng.permutation([10, 110, 210])[: 2 + index % 2]
            people = [
                (left, 40, int(rng.integers(40, 80)), (GREEN, BLUE)[rng.integers(2)]) for left in places
            ]
            if kind == "fake":
                people[0] = (*people[0][:3], RED)
                film(folder / f"masks/{index}_mask.mp4", [scene((*people[0][:3], (255,) * 3))] * 8)
            film(folder / f"{kind}/{index}.mp4", [scene(*people)] * 8)
    return folder
