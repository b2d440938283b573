"""Files from the Hugging Face hub."""

import logging

import huggingface_hub

from input_pipeline.errors import UsageError


def from_hub(repository: str, file: str, way_round: str) -> str:
    """Its local path. A file that was fetched before needs no network."""
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return cached
    logging.getLogger("magjax").info("Downloading %s, which is needed once.", repository)
    try:
        return huggingface_hub.hf_hub_download(repository, file)
    except Exception as error:  # the hub's client passes on its transport's errors, which share no base
        raise UsageError(
            f"{repository} could not be downloaded ({type(error).__name__}). {way_round}"
        ) from error
