"""Exports on the Hugging Face hub: fetching `hf://OWNER/NAME[@REVISION]`, and uploading one.

Only a description, weights and a list of digests are ever fetched, so no code from the hub can run.
"""

import functools
import logging
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cachetools.func
import huggingface_hub

from forensics_base.downloads import remedy
from forensics_base.errors import UsageError, cause
from forensics_base.locations import Location, PathLike, cache_folder, location
from forensics_core.exchange import description
from forensics_core.exchange.runtime import external_files, is_inside

PREFIX = "hf://"
_NAME = r"\w[\w.-]{0,95}/\w[\w.-]{0,95}"
_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
log = logging.getLogger("magjax")


def model_folder(model: PathLike) -> Location:
    """Returns the folder of a `--model`. One on the hub is downloaded first. Raises `UsageError`."""
    return _download(os.fspath(model)) if os.fspath(model).startswith(PREFIX) else location(model)


@cachetools.func.ttl_cache(ttl=60)  # A command asks several times, and should get one revision.
def _download(address: str) -> Path:
    if not (parts := re.fullmatch(rf"{PREFIX}({_NAME})/?(?:@([\w./+-]+))?", address, re.ASCII)):
        raise UsageError(f"{address} is no name on the hub, which is {PREFIX}OWNER/NAME[@REVISION].")
    repository, revision = parts.groups()
    folder = _fetch(address, repository, revision, description.FILE).parent
    fetch = functools.partial(_fetch, address, repository, folder.name)  # The folder is named by its commit.
    fields = description.read_fields(folder / description.FILE)
    names, external = [description.FILE], []
    if "config" in fields and "layout" not in fields:
        fetch("weights.safetensors")
    else:
        spec = description.described(folder / description.FILE, fields)
        for name in filter(None, (spec.file or "model.onnx", spec.tracks)):
            external += [(Path(name).parent / each).as_posix() for each in external_files(fetch(name))]
            names.append(name)
    with suppress(UsageError):  # Without it, an evaluation says that the training files are not known.
        names.append(fetch("trained_on.json").name)
    if not external:
        return folder
    # The hub's cache is made of links, and a network's weights may not lie behind one.
    copy = cache_folder() / "hub" / repository / folder.name
    for name in *external, *names:
        if not (target := copy / name).is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copyfile(fetch(name), f"{target}.{os.getpid()}"), target)
    return copy


def _fetch(address: str, repository: str, revision: str | None, name: str) -> Path:
    from huggingface_hub import errors

    if not is_inside(name):
        raise UsageError(f"{address} names a file outside its folder, {name!r}, so it is not opened.")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
    except errors.RepositoryNotFoundError as error:
        raise UsageError(f"There is no model {address}. If it is private or gated, {_LOG_IN}.") from error
    except errors.RevisionNotFoundError as error:
        raise UsageError(f"{PREFIX}{repository} has no revision {revision}.") from error
    except errors.RemoteEntryNotFoundError as error:
        advice = (
            'Only an export loads from the hub, or an ONNX network with a description that names its "file".'
        )
        raise UsageError(f"{address} has no {name}. {advice}") from error
    except Exception as error:  # The hub's client passes on its transport's errors, which share no base.
        raise UsageError(
            f"{address} could not be downloaded ({type(error).__name__}). {remedy(error)}, and try again."
        ) from error


def repository_named(push: str) -> str:
    """Returns the OWNER/NAME of a `--push`. Raises `UsageError`."""
    if not re.fullmatch(_NAME, name := push.removeprefix(PREFIX), re.ASCII):
        raise UsageError(f"--push takes a name on the hub, OWNER/NAME, and not {push!r}.")
    return name


def upload(repository: str, files: Mapping[str, Path | bytes], public: bool) -> None:
    """Uploads files in one commit. Only with `public` can others see them. Raises `UsageError`."""
    from huggingface_hub import errors

    hub = huggingface_hub.HfApi()
    try:
        try:
            hub.create_repo(repository, private=not public)
        except errors.HfHubHTTPError as error:
            if error.response.status_code not in (403, 409):  # A user may only be allowed to write.
                raise
            private = hub.model_info(repository).private
            if not private and not public:
                raise UsageError(
                    f"{repository} exists and is public, so nothing was uploaded. Add --public, or choose "
                    "another name."
                ) from error
            if private and public:
                log.warning(
                    "%s exists and stays private. Its settings on the hub can change that.", repository
                )
        additions = [huggingface_hub.CommitOperationAdd(name, content) for name, content in files.items()]
        hub.create_commit(repository, additions, commit_message="Upload an export of magjax")
    except UsageError:
        raise
    except Exception as error:  # The hub's client passes on its transport's errors, which share no base.
        status = getattr(getattr(error, "response", None), "status_code", None)
        why = f"the hub refused ({status}): {_LOG_IN}, with the right to write there"
        why = why if status in (401, 403, 404) else cause(error)[:300]
        raise UsageError(f"The export is saved, but it was not uploaded to {repository}: {why}.") from error
    _download.cache_clear()
