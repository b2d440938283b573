"""Draws screenshots of chats, a feed and a web page round given photos, in the manner of common apps."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[int, int, int, int]  # top, bottom, left and right
_WORDS = "have you seen this one it was taken yesterday near the bridge I do not believe who sent that"


@dataclass(frozen=True)
class Style:
    """Lengths are in points, of which a phone's screen has 380 across."""

    ground: Colour
    bubble: Colour
    ink: Colour
    wallpaper: str = ""  # "doodles", "gradient" (with doodles) or "photo"
    padding: int = 0  # of the bubble round a photo
    radius: int = 0  # of a photo's corners
    stamp: bool = False  # the time lies over the photo
    share: float = 0.7  # of the page's width, which a photo takes
    points: int = 380


STYLES = {
    "doodles": Style((239, 231, 222), (217, 253, 211), (17, 27, 33), "doodles", 3, 6, True),
    "dark doodles": Style((11, 20, 26), (32, 44, 51), (233, 237, 239), "doodles", 3, 6, True),
    "gradient": Style((150, 190, 140), (255, 255, 255), (0, 0, 0), "gradient", 0, 14, True),
    "photo wallpaper": Style((240, 240, 240), (255, 255, 255), (17, 27, 33), "photo", 3, 6, True),
    "plain": Style((255, 255, 255), (233, 233, 235), (0, 0, 0), radius=17),
    "dark": Style((0, 0, 0), (38, 38, 41), (255, 255, 255), radius=17),
    "feed": Style((255, 255, 255), (255, 255, 255), (38, 38, 38), share=1),
    "dark feed": Style((21, 32, 43), (21, 32, 43), (247, 249, 249), radius=14, share=0.8),
    "web page": Style((250, 250, 250), (250, 250, 250), (34, 34, 34), share=0.45, points=1100),
}


def screenshot(
    photos: Sequence[np.ndarray],
    style: Style,
    scenery: np.ndarray,
    seed: int = 0,
    width: int = 0,
    height: int = 0,
) -> tuple[np.ndarray, list[Box]]:
    """Returns the page and each photo's box. The photos keep their size, and by default set the page's.

    `scenery` is a photo for the avatars and the wallpaper. Messages fill the page to at least `height`.
    """
    rng = np.random.default_rng(seed)
    width = width or round(max((photo.shape[1] for photo in photos), default=500) / style.share)
    unit = width / style.points
    height = max(height, round(width * (2 if style.points < 500 else 0.6)))
    height = max(height, round(sum(len(photo) + 130 * unit for photo in photos) + 200 * unit))
    page = _wallpaper(style, scenery, width, height, unit, rng)
    draw, font = ImageDraw.Draw(page, "RGBA"), ImageFont.load_default(15 * unit)
    avatar = Image.fromarray(scenery).resize((round(36 * unit),) * 2)

    def words(count: int) -> str:
        return " ".join(rng.choice(_WORDS.split(), count))

    def paste(picture: Image.Image, left: float, top: float, radius: float) -> None:
        mask = Image.new("L", (3 * picture.width, 3 * picture.height))
        ImageDraw.Draw(mask).rounded_rectangle((0, 0, *mask.size), 3 * radius, 255)
        page.paste(picture, (round(left), round(top)), mask.reduce(3))

    def message(top: float) -> float:
        text = "\n".join(
            words(int(rng.integers(3, 6)) * style.points // 380) for _ in range(rng.integers(1, 3))
        )
        _, _, right, bottom = draw.textbbox((62 * unit, top + 8 * unit), text, font)
        draw.rounded_rectangle(
            (52 * unit, top, right + 40 * unit, bottom + 10 * unit), 9 * unit, style.bubble
        )
        draw.text((62 * unit, top + 8 * unit), text, style.ink, font)
        for left in right + 14 * unit, right + 24 * unit:  # icons
            draw.ellipse(
                (left, bottom - 8 * unit, left + 8 * unit, bottom), None, (60, 150, 230), round(unit)
            )
        paste(avatar, 8 * unit, top, 18 * unit)
        return max(bottom + 18 * unit, top + 42 * unit)

    top, boxes = 70 * unit, []
    spare = (height - sum(len(photo) + 130 * unit for photo in photos) - 200 * unit) / (len(photos) + 1)
    for photo in photos:
        until = top + spare
        while (top := message(top)) < until:
            pass
        rows, columns = photo.shape[:2]
        left = max(min(round(52 * unit), width - columns), 0) if rng.random() < 0.5 else None
        left = max(width - columns - round(14 * unit), 0) if left is None else left
        top, pad = round(top + style.padding * unit), style.padding * unit
        right, bottom = left + columns, top + rows
        if pad:
            frame = left - pad, top - pad, right + pad, bottom + pad + 28 * unit * rng.integers(2)
            draw.rounded_rectangle(frame, style.radius * unit + pad, style.bubble)
            if frame[3] > bottom + 2 * pad:
                draw.text((left + 4 * unit, bottom + 6 * unit), words(3), style.ink, font)
        paste(Image.fromarray(photo), left, top, style.radius * unit)
        if style.stamp:
            pill = right - 48 * unit, bottom - 23 * unit, right - 6 * unit, bottom - 6 * unit
            draw.rounded_rectangle(pill, 9 * unit, (0, 0, 0, 90))
            small = ImageFont.load_default(11 * unit)
            draw.text((right - 27 * unit, bottom - 14 * unit), "10:42", "white", small, "mm")
        boxes.append((top, bottom, left, right))
        top = bottom + (38 if pad else 8) * unit
    while top < height - 110 * unit:
        top = message(top)
    for start, text in (0, "Neighbours"), (height - 56 * unit, "Message"):
        draw.rectangle((0, start, width, start + 56 * unit), style.bubble)
        draw.text((60 * unit, start + 20 * unit), text, style.ink, font)
    return np.asarray(page), boxes


def _wallpaper(
    style: Style, scenery: np.ndarray, width: int, height: int, unit: float, rng: np.random.Generator
) -> Image.Image:
    if style.wallpaper == "photo":
        return Image.fromarray(scenery).resize((width, height))
    page: np.ndarray = np.full((height, width, 3), style.ground, np.uint8)
    if style.wallpaper == "gradient":
        corners = np.array([[style.ground, (215, 220, 140)], [(210, 215, 185), (105, 165, 135)]], np.uint8)
        page = cv2.resize(corners, (width, height))
    if style.wallpaper:
        lines = np.zeros_like(page)
        for y in np.arange(0, height, 26 * unit):
            for x in np.arange(0, width, 26 * unit):
                points = np.add((x, y), rng.uniform(0, 24 * unit, (4, 2))).astype(np.int32)
                cv2.polylines(lines, [points], True, (16, 16, 16), max(round(unit), 1), cv2.LINE_AA)
        page = cv2.subtract(page, lines) if sum(style.ground) > 300 else cv2.add(page, lines)
    return Image.fromarray(page)
