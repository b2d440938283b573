"""`tfds build` with its own flags, but without the `tfds` program, which cannot start without TensorFlow."""

import sys

from tensorflow_datasets.scripts.cli import build, cli_utils

from forensics_base.errors import UsageError

try:
    parse = cli_utils.make_flags_parser(build.Args, __doc__)
    parse([sys.argv[0], "--imports=input_pipeline.tfds", *sys.argv[1:]]).execute()
except UsageError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
