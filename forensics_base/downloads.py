"""Files from the Hugging Face hub."""

import logging
from pathlib import Path

import huggingface_hub.constants

from forensics_base.errors import UsageError, is_full_disk

# Every model that we name is pinned. Exports hold no copy of their backbone, and calibrations and measured
# figures hold for these weights only.
REVISIONS = {
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "opencv/face_detection_yunet": "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    "OwensLab/commfor-model-384": "6076002bf0d9dd37537f965ee2f06f826c333b61",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


def download_folder() -> Path:
    """Returns the folder in which downloads are kept."""
    return Path(huggingface_hub.constants.HF_HUB_CACHE)


def from_hub(repository: str, file: str, advice: str) -> str:
    """Returns a file's local path, downloading it once. `advice` says how to do without the hub."""
    revision = REVISIONS.get(repository, "main")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file, None, revision), str):
        return cached
    logging.getLogger("magjax").info("Downloading %s, which is needed once.", repository)
    try:
        return huggingface_hub.hf_hub_download(repository, file, revision=revision)
    except Exception as error:  # the hub's client passes on its transport's errors, which share no base
        raise UsageError(
            f"{repository} could not be downloaded ({type(error).__name__}). "
            f"{remedy(error)}, and try again. Or do without the hub: {advice}"
        ) from error


def remedy(error: Exception) -> str:
    """Returns what to do about a download that failed, as the start of a sentence."""
    if is_full_disk(error) or isinstance(error, PermissionError):
        return f"Make room in {download_folder()}, or set HF_HUB_CACHE to a folder that you can write to"
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "Unset HF_HUB_OFFLINE"
    return "Check the name and your connection, set HTTPS_PROXY if your network has a proxy"
