"""python -m benchmarks.inputs [PHOTOS]

How fast the paper's recipe gets its 512×512 composites, from a folder or from the demo's photos. An example
is two images, A and B.
"""

import os
import sys
import time

from forensics_core import process
from forensics_core.config import load_config
from input_pipeline.batches import batches
from magjax.data import open_data

_EXAMPLES = 100  # for each worker


def main() -> None:
    process.keep_freed_memory()
    config = load_config("mag", {"data.samples": True, "data.photos": tuple(sys.argv[1:])})
    examples = open_data(config.data, with_authentic=True).training
    for threads in sorted({1, min(os.cpu_count() or 1, config.threads)}):
        started = time.perf_counter()
        with batches(
            examples, seed=threads, batch_size=1, steps=range(_EXAMPLES * threads), threads=threads
        ) as stream:
            images = sum(2 for _ in stream)
        print(f"{threads} workers: {images / (time.perf_counter() - started) / threads:.1f} images/s each")


if __name__ == "__main__":
    main()
