"""Label maps stored as NumPy archives."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from forensics_base.errors import BadFile


def read_array(path: Path) -> np.ndarray:
    """The (H, W) array of an .npz file, without its spare axes. Never unpickles. Raises `BadFile`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            array = np.squeeze(archive["arr_0"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BadFile(f"{path} is damaged, or holds no array of numbers under arr_0.") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise BadFile(f"{path} holds {array.dtype} of shape {array.shape}, not one number for each pixel.")
    return array


def read_classes(path: Path, count: int) -> np.ndarray:
    """A uint8 (H, W) map of classes 1 to `count`, and 0 for no object. Raises `BadFile`."""
    array = read_array(path)
    if not np.isin(array, np.arange(count + 1)).all():
        raise BadFile(f"{path} holds values other than the class numbers 0 to {count}.")
    return array.astype(np.uint8)
