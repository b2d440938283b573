"""`magjax-check --download`. Each model is loaded too, so that what is called ready will run."""

from typing import Any

from forensics_base.downloads import download_folder
from magjax_check.command import Check


def download(**flags: Any) -> int:
    """Returns the exit status: 1 if a check's model could not be had. Raises `UsageError`."""
    command = Check.of(**flags)
    names = command.checks.split(",")
    if not command.generated_model and "generated" in names:
        names.remove("generated")  # it is off
    failed = [name for name in names if command.prepare(name)]
    print(f"Ready to work offline: {', '.join(name for name in names if name not in failed) or 'no check'}.")
    if failed:
        print(f"Not ready: {', '.join(failed)}. The lines above say what to do.")
    print(f"Downloads are kept in {download_folder()}")
    print("For a machine with no network, copy that folder there, and set HF_HUB_CACHE to the copy.")
    return int(bool(failed))
