"""Finds and decodes the files that users bring: images, videos, masks and tables."""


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

# Reasons for not reading a file. Each one follows the file's name in a message.
IS_RAW = "is a camera's raw file, which is not read. Export it as TIFF, PNG or JPEG."
IS_VIDEO = (
    "is a video, and this command takes photos. `qnetjax detect` takes videos, and `magjax-check` both."
)
