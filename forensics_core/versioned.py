"""JSON files that carry a format version."""

import json
from collections.abc import Mapping
from typing import Any

from forensics_base.errors import UsageError
from forensics_base.locations import Location, write_atomically


def write_json(path: Location, content: Mapping[str, Any]) -> None:
    write_atomically(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def read_versioned(path: Location, newest: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        too_new = content["version"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or was not written by magjax.") from error
    if too_new:
        raise UsageError(
            f"{path} has format version {content['version']}, and this release reads up to {newest}. "
            "Upgrade magjax."
        )
    return content
