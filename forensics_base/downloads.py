"""Files from the Hugging Face hub."""

import logging
from pathlib import Path

import huggingface_hub.constants

from forensics_base.errors import UsageError, is_full_disk


def download_folder() -> Path:
    """Returns the folder in which downloads are kept."""
    return Path(huggingface_hub.constants.HF_HUB_CACHE)


# Exports hold no copy of the backbone that they were trained on, so it must never change.
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def from_hub(repository: str, file: str, way_round: str) -> str:
    """Returns a file's local path, downloading it once. An error ends with `way_round`, to do without it."""
    revision = REVISIONS.get(repository, "main")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file, None, revision), str):
        return cached
    logging.getLogger("magjax").info("Downloading %s, which is needed once.", repository)
    try:
        return huggingface_hub.hf_hub_download(repository, file, revision=revision)
    except Exception as error:  # the hub's client passes on its transport's errors, which share no base
        raise UsageError(
            f"{repository} could not be downloaded ({type(error).__name__}). "
            f"{_remedy(error)}, and try again. Or do without the hub: {way_round}"
        ) from error


def _remedy(error: Exception) -> str:
    if is_full_disk(error) or isinstance(error, PermissionError):
        return f"Make room in {download_folder()}, or set HF_HUB_CACHE to a folder that you can write to"
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "Unset HF_HUB_OFFLINE"
    return "Check the name and your connection, set HTTPS_PROXY if your network has a proxy"
