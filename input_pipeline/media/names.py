"""Paths, and the endings that say what a file should be."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePath, PurePosixPath


def below_common_folder(files: Sequence[PurePath]) -> list[PurePosixPath]:
    """Of absolute paths. Files on several of Windows' drives have none, and begin with their drive."""
    paths = [PurePosixPath(re.sub(r"\W+", "_", file.drive).strip("_"), *file.parts[1:]) for file in files]
    common = posixpath.commonpath([path.parent for path in paths])
    return [path.relative_to(common) for path in paths]


def _endings(words: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in words.split())


IMAGE_SUFFIXES = _endings(
    "apng avif bmp gif heic heif hif j2k jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp"
)
VIDEO_SUFFIXES = _endings(
    "3g2 3gp asf avi divx dv f4v flv gif m2t m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf ogv qt "
    "ts vob webm wmv y4m"
)
RAW_SUFFIXES = _endings(
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq k25 kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf "
    "srw x3f"
)
