"""python -m benchmarks.step {mag,qnet}

Times the paper's step in JAX, in eager PyTorch and under torch.compile. Each has a process of its own, with
the same allocator settings and all cores, and they take turns. The last line is JSON.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from benchmarks.step import worker

_CHECKED = 2  # steps; the second one's losses depend on the first one's gradients and update


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", choices=("mag", "qnet"))
    parser.add_argument("--batch", type=int, help="default: 1 for mag, 4 for qnet")
    parser.add_argument("--micro_batch_size", type=int, default=0, help="for qnet; 0 suits the device")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument(
        "--no_compile", action="store_true", help="leave out torch.compile, which takes minutes"
    )
    flags = parser.parse_args()
    batch = flags.batch or (1 if flags.config == "mag" else 4)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the processes share an accelerator
    names = ["jax", "eager", "compiled"][: 2 if flags.no_compile else 3]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        sides = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        start, facts = (
            sides["jax"]
            .submit(worker.start_jax, flags.config, batch, flags.dtype, flags.micro_batch_size)
            .result()
        )
        for name in names[1:]:
            sides[name].submit(
                worker.start_torch, flags.config, start, flags.dtype, name == "compiled"
            ).result()

        seconds: dict[str, list[float]] = {name: [] for name in names}
        tolerance = 5e-3 if flags.dtype == "float32" and facts["device"] == "cpu" else 5e-2
        for turn in range(_CHECKED + flags.rounds):
            found = {
                name: side.submit(worker.step, turn >= _CHECKED).result() for name, side in sides.items()
            }
            for name, (took, losses) in found.items():
                print(f"{name}: {took:.3f} s", file=sys.stderr)
                if turn >= _CHECKED:
                    seconds[name].append(took)
                    continue
                for key, wanted in found["jax"][1].items():
                    if key.startswith("loss") and abs(losses[key] - wanted) > tolerance * abs(wanted):
                        sys.exit(
                            f"Step {turn + 1}: {key} is {wanted} in JAX and {losses[key]} in {name} PyTorch."
                        )
        peaks = {name: side.submit(worker.peak_gigabytes).result() for name, side in sides.items()}

    medians = {name: statistics.median(values) for name, values in seconds.items()}
    figures = {
        "speedup": medians["eager"] / medians["jax"],
        "speedup_over_compiled": medians["compiled"] / medians["jax"] if "compiled" in medians else None,
        "seconds": medians,
        "peak_gb": peaks,
        "matrix_rate_share": facts["gflop"] / medians["jax"] / facts["matrix_gflops"],
    }
    print(json.dumps(figures | facts | {"batch": batch, "dtype": flags.dtype}))


if __name__ == "__main__":
    main()
