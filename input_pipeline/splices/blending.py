"""Fits a piece to the scene that it lies on. Pictures are uint8 (H, W, 3), and mattes float32 (H, W)."""

import cv2
import numpy as np
from numpy.random import Generator

from input_pipeline.splices import history, shapes


def match_light(
    piece: np.ndarray, inside: np.ndarray, scene: np.ndarray, light: float, colour: float
) -> np.ndarray:
    """Moves a piece's brightness, contrast and colour cast these shares of the way to the scene's."""
    lab = cv2.cvtColor(piece, cv2.COLOR_RGB2YCrCb)
    mean, spread = cv2.meanStdDev(lab, mask=inside.astype(np.uint8))
    goal_mean, goal_spread = cv2.meanStdDev(cv2.cvtColor(scene, cv2.COLOR_RGB2YCrCb))
    share = np.array([[light], [colour], [colour]])
    gain = ((goal_spread + 2) / (spread + 2)).clip(0.5, 1.6) ** share
    offset = mean + share * (goal_mean - mean) - gain * mean
    return cv2.cvtColor(cv2.transform(lab, np.hstack([np.diag(gain[:, 0]), offset])), cv2.COLOR_YCrCb2RGB)


def healed(piece: np.ndarray, alpha: np.ndarray, under: np.ndarray) -> np.ndarray:
    """As Poisson blending leaves it, nearly: the step in colour at its border is spread over its inside."""
    rim = cv2.morphologyEx(np.pad(alpha, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[1:-1, 1:-1, None]
    weighted = np.dstack([rim * (under.astype(np.float32) - piece), rim])
    reach = max(float(alpha.sum()) ** 0.5 / 16, 1)
    spread = sum(cv2.blur(weighted, (round(reach * k) | 1,) * 2) / k for k in (1.5, 4, 12, 32))
    return history.to_bytes(piece + np.asarray(spread)[..., :3] / (np.asarray(spread)[..., 3:] + 1e-6))


def painted_out(pixels: np.ndarray, area: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The picture with about `area` pixels inpainted, or healed from elsewhere in it, and their matte."""
    shape, aspect = np.array(pixels.shape[:2]), history.log_uniform(rng, 0.5, 2) ** 0.5
    height, width = ((2 * area) ** 0.5 * np.array([aspect, 1 / aspect])).clip(4, 0.6 * shape).astype(int)
    window, other = (
        np.s_[top : top + height, left : left + width]
        for top, left in rng.integers(shape - (height, width) + 1, size=(2, 2))
    )
    mask, under = shapes.free_form(height, width, rng), pixels[window]
    alpha = shapes.feather(mask.astype(np.float32), rng)
    if rng.random() < 0.5:
        fill = cv2.inpaint(under, mask, 3, cv2.INPAINT_TELEA)
    else:
        fill = healed(pixels[other][:, ::-1], alpha, under)
    painted, matte = pixels.copy(), np.zeros(shape, np.float32)
    painted[window], matte[window] = cv2.blendLinear(fill, under, alpha, 1 - alpha), alpha
    return painted, matte


def repasted(
    pixels: np.ndarray, subject: np.ndarray, area: float, rng: Generator, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The picture with a part covered by its own copy, a little larger and of another history, and its matte.

    Such a splice fits its scene, as a good forgery does. The part is `subject`, or else of `area` pixels.
    `classes` is changed in place.
    """
    shape, size = np.array(pixels.shape[:2]), pixels.shape[1::-1]
    if not 0.02 < subject.mean() < 0.5:
        height, width = np.minimum((2 * area) ** 0.5 * rng.uniform(0.75, 1.3, 2), shape).clip(4).astype(int)
        top, left = rng.integers(shape - (height, width) + 1)
        window, subject = np.s_[top : top + height, left : left + width], np.zeros(shape, np.float32)
        subject[window] = shapes.snap(shapes.free_form(height, width, rng), pixels[window], height // 10 + 2)
    x, y, width, height = cv2.boundingRect((subject > 0.5).astype(np.uint8))
    move = cv2.getRotationMatrix2D((x + width / 2, y + height / 2), rng.normal(0, 4), rng.uniform(1.05, 1.3))
    copy = history.earlier_life(history.tone(pixels, rng, 0.7), rng)
    copy = cv2.warpAffine(copy, move, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    alpha = shapes.soften(cv2.warpAffine(subject, move, size, borderMode=cv2.BORDER_REPLICATE), rng)
    if classes is not None:
        moved = cv2.warpAffine(classes, move, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(classes, moved, where=alpha > 0.5)
    return cv2.blendLinear(copy, pixels, alpha, 1 - alpha), alpha
