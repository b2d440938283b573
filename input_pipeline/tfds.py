"""Importing this module gives TFDS a builder for each of our data sets, and for each that a user registers.

`python -m input_pipeline.tfds` is `tfds build`, without the `tfds` program, which needs TensorFlow.
"""

import sys
from typing import Any

from tensorflow_datasets.core import registered

from forensics_base.errors import UsageError
from input_pipeline.datasets import OTHERS, SPLICES, VIDEOS


class _Provider:
    """Looks builders up when TFDS asks, so that a plug-in may be registered after this import too."""

    def has_dataset(self, name: str) -> bool:
        return name in SPLICES or name in VIDEOS or name in OTHERS

    def get_builder_cls(self, name: str) -> Any:
        return next(registry[name] for registry in (SPLICES, VIDEOS, OTHERS) if name in registry)


def _main() -> None:
    from tensorflow_datasets.scripts.cli import build, cli_utils

    parse = cli_utils.make_flags_parser(build.Args, __doc__)
    try:
        parse([sys.argv[0], "--imports=input_pipeline.tfds", *sys.argv[1:]]).execute()
    except UsageError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


registered.add_dataset_builder_provider(_Provider(), 0)
# Looking a builder up imports it, and `tfds.list_builders` lists only those that are imported.
BUILDERS = {**SPLICES, **VIDEOS, **OTHERS}

if __name__ == "__main__":
    _main()
