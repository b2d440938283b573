"""Finds the photos in a screenshot of a chat, a feed or a web page, and tells when a picture has none.

A page is flat colour with words on it. A photo there is a shaded rectangle, whose sides are straight steps
from a calm line outside. Any other picture is taken for one photo. The thresholds were set on made-up
screenshots, on scanned receipts and charts, and on ordinary photos.
"""

import hashlib
import itertools
import threading
from collections.abc import Iterator

import cachetools
import cv2
import numpy as np

from input_pipeline.media.pixels import LUMA, Window, content_box

_Box = tuple[int, int, int, int]  # top, bottom, left and right
_WORKING_SIDE = 720  # A page of twice this width is searched in every second pixel, and so on.
_MIN_SIDE, _MIN_SHARE = 96, 0.15  # in pixels, and of a phone's width; icons are smaller
_CELL = 2  # Masks have every second pixel of the searched page.
_MARGIN = 3  # Scaling smears a side over this many lines.
_NEUTRAL = 0.6  # A side speaks for a rectangle if more than this share of it is a step.
_LEAD = 0.02  # The picture's own border counts as this much better than that.
_CLEAR = 0.7  # A side with this share of steps is no accident.
_MOST_CAPTION_LINES = 4
_MOST_RUNS, _MOST_TRIED = 300, 2000  # They bound the time that a grid takes.


def photo_windows(pixels: np.ndarray) -> list[Window]:
    """Returns where the photos lie in (H, W, 3) pixels, from the top down.

    An ordinary photo is one window, less any bars. A page of text or a chart has no window.
    """
    whole = without_bars(pixels)
    inside = pixels[whole]
    if min(inside.shape[:2]) < _MIN_SIDE:
        return [whole]
    step = max(min(inside.shape[:2]) // _WORKING_SIDE, 1)
    grey = cv2.cvtColor(np.ascontiguousarray(inside[::step, ::step]), cv2.COLOR_RGB2GRAY)
    if (boxes := _photos_on(grey, step)) is None:
        return [whole]
    corner = np.repeat([whole[0].start, whole[1].start], 2)
    exact = [_grown(inside, _exact(inside, np.multiply(box, step), step + 1)) + corner for box in boxes]
    return [without_bars(pixels, box) for box in sorted(_joined([], [box.tolist() for box in exact], -1))]


@cachetools.cached(
    cachetools.LRUCache(1),
    lambda grey, step: (grey.shape, step, hashlib.sha256(grey.data).digest()),
    threading.Lock(),
)
def _photos_on(grey: np.ndarray, step: int) -> list[_Box] | None:
    """Returns `_Page.photos`. The last answer is cached, since each check asks about the same picture."""
    return _Page(grey, step).photos()


def without_bars(pixels: np.ndarray, box: _Box | None = None) -> Window:
    """Returns what lies inside any bars or frame of a picture, or of a box in it."""
    box = box or (0, pixels.shape[0], 0, pixels.shape[1])
    top, bottom, left, right = content_box(pixels[box[0] : box[1], box[2] : box[3]])
    return slice(box[0] + top, box[0] + bottom), slice(box[2] + left, box[2] + right)


class _Page:
    """A grey picture that may be a page. It has every `step`th pixel of the original."""

    def __init__(self, grey: np.ndarray, step: int) -> None:
        self._grey = grey
        height, width = grey.shape
        self._least = round(max(_MIN_SIDE / step, _MIN_SHARE * min(width, 0.7 * height), 24))
        self._cells = np.ascontiguousarray(grey[::_CELL, ::_CELL])
        self._flat = _range(grey, 5)[::_CELL, ::_CELL] <= 2
        # Closing erases dark lettering and opening erases light, but a photo's shading outlasts both.
        smooth, square = cv2.medianBlur(self._cells, 3), np.ones((5, 5), np.uint8)
        erased = (cv2.morphologyEx(smooth, each, square) for each in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN))
        relief = np.minimum(*(_range(each, 7) for each in erased))
        # A drawing has patches of exactly one colour between its edges.
        self._contrast = _range(grey, 3)
        drawn = cv2.blur((self._contrast[::_CELL, ::_CELL] == 0) * np.uint8(255), (11, 11)) > 0.3 * 255
        self._shaded, self._strongly_shaded = (_opened((relief > least) & ~drawn, 11) for least in (2, 12))

    def photos(self) -> list[_Box] | None:
        """Returns the boxes of the photos, or None if this is no page."""
        is_screen = self._flat.mean() >= 0.1
        if not is_screen and self._strongly_shaded.mean() > 0.2:
            return None
        words = self._find_words()
        self._is_paper = self._paper_greys(words)
        self._paper = cv2.LUT(self._cells, self._is_paper).view(bool)
        self._captions = words & (cv2.blur(self._paper * np.uint8(255), (11, 11)) > 0.3 * 255)
        outlines = self._rectangles() if is_screen else {}
        boxes = list(outlines)
        framed = [box for box in boxes if outlines[box] > _NEUTRAL + _LEAD]
        height, width = self._grey.shape
        is_phone = height > 1.6 * width

        def were_sent(boxes: list[_Box]) -> list[_Box]:
            """Leaves out the pieces of a chat's wallpaper, which are narrow or reach a border."""
            return [box for box in boxes if box[2] > 0 and box[2] + width / 4 < box[3] < width - _CELL]

        if is_phone and were_sent(framed) and self._has_rich_wallpaper(framed):
            return _joined([], were_sent(boxes), 1)
        # A patch is a photo whose sides have the page's colour, unless words lie on it as on a wallpaper.
        patches = self._patches(self._shaded & self._outside(boxes))
        bare = [box for box in patches if not self._captions[_cells(box)].any()]
        rest = self._outside(boxes + bare)
        shaded, strongly_shaded, flat = (
            (mask & rest).sum() / max(rest.sum(), 1)
            for mask in (self._shaded, self._strongly_shaded, self._flat)
        )
        count = np.count_nonzero(words & rest)
        if is_phone and were_sent(framed):
            bare = were_sent(bare)

        # A few lines of words make no page of a dim or foggy photo, whose patches are its clearest parts.
        lines = 1 + np.count_nonzero(np.diff(np.flatnonzero(words.any(1))) > 3)
        if lines <= _MOST_CAPTION_LINES and (bare or (not boxes and self._shaded.mean() > 0.01)):
            return None
        if not boxes and (flat < 0.6 or not bare) and self._is_scan(words):
            return []
        if shaded < 0.1 and flat > 0.3:
            if boxes and not bare and (count >= 3 or (flat > 0.8 and min(outlines.values()) > _CLEAR)):
                return boxes
            if count >= 6 and (boxes or bare or not patches):
                return _joined(boxes, bare)
        if is_phone and boxes and strongly_shaded < 0.1 and np.count_nonzero(self._captions & rest) >= 6:
            return _joined(boxes, bare)
        return None

    def _has_rich_wallpaper(self, framed: list[_Box]) -> bool:
        """Returns whether many captions lie on one shaded ground, beside the boxes with four clear sides."""
        patches = self._patches(self._shaded & self._outside(framed))
        return any(np.count_nonzero(self._captions[_cells(box)]) >= 6 for box in patches)

    def _is_scan(self, words: np.ndarray) -> bool:
        """Returns whether the page is light and even, with many words, also wherever it is shaded."""
        paper = np.median(self._cells)
        if words.sum() < 15 or paper < 128 or self._strongly_shaded.mean() > 0.2:
            return False
        if (np.abs(self._cells - paper) <= 16).mean() < 0.5:  # ripples in sand or water look like words
            return False
        return all(words[_cells(box)].sum() >= 3 for box in self._patches(self._strongly_shaded))

    def _is_drawn(self, box: _Box) -> bool:
        """Returns whether a box has few greys, as a chart or a map does even where it looks shaded."""
        counts = np.bincount(self._cells[_cells(box)][self._strongly_shaded[_cells(box)]])
        return bool(np.sort(counts)[-4:].sum() > 0.45 * counts.sum())

    def _outside(self, boxes: list[_Box]) -> np.ndarray:
        outside = np.ones_like(self._flat)
        for box in boxes:
            outside[_cells(box)] = False
        return outside

    def _find_words(self) -> np.ndarray:
        """Marks the middle cell of each short row of fine, strong strokes on a plain ground."""
        strokes = (self._contrast > 40).view(np.uint8)
        rows = _opened(cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, np.ones((1, 5), np.uint8)), 5)
        words = np.zeros_like(self._flat)
        for x, y, w, h, area in cv2.connectedComponentsWithStats(rows.view(np.uint8))[2][1:].tolist():
            if 7 <= h <= self._least // 2 and w >= 1.5 * h and area > 0.5 * w * h:
                line = self._grey[y + h // 2, x : x + w]
                crossings = np.count_nonzero(np.diff(line > (int(line.min()) + int(line.max())) // 2))
                words[(y + h // 2) // _CELL, (x + w // 2) // _CELL] = crossings >= 6
        return words & ~self._strongly_shaded

    def _paper_greys(self, words: np.ndarray) -> np.ndarray:
        """Returns a table with 1 for the page's greys: the commonest flat one, and those of bubbles."""
        near_words = cv2.dilate(words.view(np.uint8), np.ones((21, 21), np.uint8)).view(bool)
        everywhere, beside = (
            np.bincount(self._cells[self._flat & at], minlength=256) for at in (True, near_words)
        )
        greys = (everywhere == everywhere.max()) | (beside > 0.1 * beside.sum())
        return (np.convolve(greys, np.ones(9), "same") > 0).view(np.uint8)

    def _patches(self, mask: np.ndarray) -> list[_Box]:
        """Returns the boxes of a mask's parts that are large enough for a photo."""
        found = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:].tolist()
        boxes = [
            (_CELL * y, _CELL * (y + h), _CELL * x, _CELL * (x + w))
            for x, y, w, h, area in found
            if _CELL * min(w, h) >= self._least and area > 0.25 * w * h
        ]
        return [box for box in boxes if not self._is_drawn(box)]

    def _rectangles(self) -> dict[_Box, float]:
        """Returns the rectangles that hold a photo, each with the share of steps along its weakest side.

        Of rectangles that overlap, the best outlined one is kept.
        """
        rows, columns = (_Sides(each, self._is_paper) for each in (self._grey, cv2.transpose(self._grey)))
        self._rows, self._columns = rows, columns
        pairs = {
            (left, right): None
            for (left, start, stop), (right, other_start, other_stop) in itertools.product(
                *columns.runs(self._least)
            )
            if right - left >= self._least and max(start, other_start) < min(stop, other_stop)
        }
        found = (each for pair in itertools.islice(pairs, _MOST_TRIED) for each in self._between(*pair))
        best_first = sorted(found, reverse=True)[:_MOST_TRIED]
        boxes = {}
        taken = np.zeros_like(self._flat)
        for may_be_card, (_, weakest, box) in itertools.product((False, True), best_first):
            if not taken[_cells(box)][1:-1, 1:-1].any() and self._is_photo(box, weakest, may_be_card):
                taken[_cells(box)] = True
                boxes[self._tightened(box)] = weakest
        return boxes

    def _between(self, left: int, right: int) -> Iterator[tuple[float, float, _Box]]:
        """Yields the evidence, the weakest side and the box of each rectangle with these two sides."""
        above, below = self._rows.shares(left, right)
        dividers = np.cumsum(self._rows.dividers(left, right))
        top, bottom = np.meshgrid(np.flatnonzero(above > 0.3), np.flatnonzero(below > 0.3))
        top, bottom = (each[bottom - top >= self._least] for each in (top, bottom))
        undivided = dividers[bottom - _MARGIN] == dividers[top + _MARGIN - 1]
        top, bottom = top[undivided], bottom[undivided]
        beside = (self._columns.along(side, line, top, bottom) for side, line in enumerate((left, right)))
        shares = np.array([above[top], below[bottom], *beside])
        lead = shares - _NEUTRAL
        evidence = (lead[0] + lead[1]) * (right - left) + (lead[2] + lead[3]) * (bottom - top)
        for i in np.flatnonzero((shares.min(0) > 0.3) & (lead.mean(0) > 0.06)):
            yield evidence[i], shares[:, i].min(), (int(top[i]), int(bottom[i]), left, right)

    def _is_photo(self, box: _Box, weakest: float, may_be_card: bool) -> bool:
        """Returns whether a rectangle holds a photo.

        One with a margin or captions may be a card around a photo, so it is accepted only in a second pass.
        """
        top, bottom, left, right = box
        flat, shaded, paper = (each[_cells(box)] for each in (self._flat, self._shaded, self._paper))
        captions = np.count_nonzero(self._captions[_cells(box)])
        if may_be_card and weakest > _CLEAR and captions <= 1 and paper.mean() < 0.2 and flat.mean() > 0.5:
            return bool(self._patches(self._shaded & ~self._outside([box])))  # on a plain ground
        looks_like_page = captions or paper.mean() > 0.3 or flat.mean() > 0.5
        if looks_like_page and shaded.mean() < (0.5 if captions else 0.2):
            return False
        if weakest < _CLEAR and self._strongly_shaded[_cells(box)].mean() < 0.1:  # a piece of wallpaper
            return False
        margin = np.r_[paper[3], paper[-4], paper[:, 3], paper[:, -4]]
        if (captions or margin.mean() > 0.7) and not (may_be_card and (captions < 3 or paper.mean() < 0.2)):
            return False
        is_divided = self._columns.dividers(top, bottom)[left + _MARGIN : right - _MARGIN + 1].any()
        return not (is_divided or self._is_drawn(box))

    def _tightened(self, box: _Box) -> _Box:
        """Shrinks a box to leave out a chat bubble's rim, and the gap to a neighbouring bubble."""
        top, bottom = self._rows.innermost(*box, self._least // 4)
        return top, bottom, *self._columns.innermost(*box[2:], top, bottom, self._least // 4)


class _Sides:
    """The steps between the rows of a picture: those with calm above them, and those with calm below."""

    def __init__(self, grey: np.ndarray, is_paper: np.ndarray) -> None:
        padded = cv2.copyMakeBorder(grey, 3, 3, 0, 1, cv2.BORDER_REPLICATE)
        along, padded = cv2.absdiff(padded[:, 1:], padded[:, :-1]), padded[:, :-1]
        down, paper = cv2.absdiff(padded[1:], padded[:-1]), cv2.LUT(padded, is_paper)

        def at(rows: np.ndarray, offset: int) -> np.ndarray:
            return rows[offset : offset + len(grey) + 1]

        step = at(down, 2)
        is_peak = np.maximum(at(down, 1), at(down, 3)) // 2 < step
        self._steps, from_paper = [], []
        # Of the six rows round a step, these are the two next to it outside, and the third one inside.
        for near, far, inner in (2, 1, 5), (3, 4, 0):
            across = np.minimum(*(at(down, each) for each in ((0, 1) if near < inner else (3, 4))))
            is_calm = step // 3 > np.maximum(across, at(along, far))
            lasts = cv2.absdiff(at(padded, near), at(padded, inner)) > step // 4  # A thin line fails this.
            onto_paper = at(paper, inner).view(bool) & (at(along, inner) <= 1)  # as at a bubble's side
            self._steps.append((is_peak & is_calm & lasts & ~onto_paper).view(np.uint8))
            from_paper.append(self._steps[-1] & at(paper, far))
        self._sums = [cv2.integral(each) for each in (*self._steps, np.maximum(*from_paper))]
        self._borders = 0, len(grey)

    def _shares(self, index: int, start: int, stop: int) -> np.ndarray:
        return np.diff(self._sums[index][:, stop] - self._sums[index][:, start]) / (stop - start)

    def shares(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns how much of each line, from `start` to `stop`, could be a top and a bottom."""
        tops, bottoms = (self._shares(side, start, stop) for side in (0, 1))
        tops[0] = bottoms[-1] = _NEUTRAL + _LEAD
        return tops, bottoms

    def along(self, side: int, line: int, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Returns the share of one line that could be a top (side 0) or a bottom, for many stretches."""
        if line == self._borders[side]:
            return np.full(len(starts), _NEUTRAL + _LEAD)
        sums = self._sums[side][line + 1] - self._sums[side][line]
        return (sums[stops] - sums[starts]) / (stops - starts)

    def dividers(self, start: int, stop: int) -> np.ndarray:
        """Returns the lines at which the page itself shows, so that no photo runs across them."""
        return self._shares(2, start, stop) > _CLEAR

    def innermost(self, top: int, bottom: int, start: int, stop: int, reach: int) -> tuple[int, int]:
        """Moves a top and a bottom inwards, by less than `reach`, to the last clear ones."""
        tops, bottoms = self.shares(start + reach, stop - reach)  # without round corners
        inwards = tops[top : top + reach], bottoms[bottom : bottom - reach : -1]
        down, up = (int(np.flatnonzero(each > _CLEAR).max(initial=0)) for each in inwards)
        return top + down, bottom - up

    def runs(self, least: int) -> Iterator[list[tuple[int, int, int]]]:
        """Yields the line, start and stop of the longest tops, and then of bottoms. A border is one too."""
        for steps, border in zip(self._steps, self._borders, strict=True):
            long = cv2.boxFilter(steps * np.uint8(255), -1, (least // 2, 1)) > 0.75 * 255
            lines = np.flatnonzero(long.any(1))
            rows, ends = np.nonzero(np.diff(long[lines], prepend=False, append=False))
            runs = np.c_[lines[rows[::2]], ends[::2] - least, ends[1::2] + least].tolist()
            yield [(border, 0, steps.shape[1]), *sorted(runs, key=lambda run: run[1] - run[2])[:_MOST_RUNS]]


def _joined(boxes: list[_Box], others: list[_Box], gap: int = _CELL) -> list[_Box]:
    """Joins each of the others with the boxes that are at most `gap` away, as parts of one photo."""
    for other in others:
        top, bottom, left, right = other
        parts = [b for b in boxes if max(b[0] - bottom, top - b[1], b[2] - right, left - b[3]) <= gap]
        tops, bottoms, lefts, rights = zip(other, *parts, strict=True)
        whole = min(tops), max(bottoms), min(lefts), max(rights)
        boxes = [*(box for box in boxes if box not in parts), whole]
    return boxes


def _exact(pixels: np.ndarray, box: np.ndarray, reach: int) -> np.ndarray:
    """Moves each side of a box, by about `reach`, to the first line that has nothing of the page in it."""
    height, width = pixels.shape[:2]
    top, bottom, left, right = np.minimum(box, (height, height, width, width)).tolist()
    rows, columns = pixels[:, left:right], pixels[top:bottom].swapaxes(0, 1)

    def first_line(lines: np.ndarray, near: int) -> int:
        if near < reach:
            return near
        start = max(near - reach - 1, 0)
        steps = np.diff(lines[start : near + reach + 2] @ LUMA, axis=0)
        strongest = int(np.abs(steps).mean(1).argmax())
        sizes = np.median(steps * np.sign(steps[strongest]), 1)  # a photo's own texture cancels out
        is_smeared = strongest + 1 < len(sizes) and sizes[strongest + 1] > 0.3 * sizes[strongest] + 1
        return start + strongest + 1 + int(is_smeared)

    bottom = height - first_line(rows[::-1], height - bottom)
    right = width - first_line(columns[::-1], width - right)
    return np.array([first_line(rows, top), bottom, first_line(columns, left), right])


def _grown(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Adds a sky or a floor that has the page's grey, for as long as its colour shows along both sides."""
    top, bottom, left, right = box.tolist()
    if left < _MARGIN or right + _MARGIN > pixels.shape[1]:
        return box
    inner = pixels[:, [left + 2 * _MARGIN, right - 2 * _MARGIN]].astype(np.int16)
    goes_on = np.ptp(inner - pixels[:, [left - _MARGIN, right + _MARGIN - 1]], axis=2).min(1) > 6
    up, down = (int(np.r_[rows, False].argmin()) for rows in (goes_on[:top][::-1], goes_on[bottom:]))
    # JPEG lets a photo's colour bleed over a block of 16 pixels.
    return np.array([top - up * (up > 16), bottom + down * (down > 16), left, right])


def _range(grey: np.ndarray, side: int) -> np.ndarray:
    """Returns the difference between the brightest and the darkest pixel of the square round each."""
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))


def _opened(mask: np.ndarray, side: int) -> np.ndarray:
    """Removes what is thinner than `side` from a mask."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8)).view(bool)


def _cells(box: _Box) -> Window:
    top, bottom, left, right = (each // _CELL for each in box)
    return slice(top, bottom), slice(left, right)
