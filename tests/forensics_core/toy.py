"""A task that is not MAG: it fits a mean. Run with WORKDIR SIGNAL, it signals itself in step 5."""

import os
import sys

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from forensics_base.errors import UsageError
from forensics_core import loop
from forensics_core.cli import exit_status
from forensics_core.layers import pmean
from forensics_core.optimisers import Optimiser
from input_pipeline.batches import Examples


def train(workdir, signal=0, broken_at=-1, spoilt_at=-1, validating=True, **overrides):
    optimiser = Optimiser(optax.adam(0.1), {})
    periods = {"checkpoint_every": 3, "keep_checkpoints": 2, "log_every": 1, "validate_every": 5}
    config = ConfigDict(
        {"seed": 0, "epochs": 3, "num_steps": None, "batch_size": 2, "threads": 1, "processes": 0, **periods}
    )
    config.update({"compute_dtype": "float32", "profile_steps": 0} | overrides)

    def step(state, _, batch, axis_name):
        loss, gradients = jax.value_and_grad(lambda p: ((p["mean"] - batch["x"]) ** 2).mean())(state.params)
        losses = {"loss": loss, "loss_odd": jnp.where(state.step + 1 == broken_at, jnp.nan, 0)}
        gradients = {"mean": jnp.where(state.step + 1 == spoilt_at, jnp.nan, gradients["mean"])}
        return optimiser.update(state, pmean(gradients, axis_name)), pmean(losses, axis_name)

    def validate(state, _):
        if not validating:
            raise UsageError("The held-out file is damaged.")
        if signal:
            os.kill(os.getpid(), signal)
        return {"validation_mean": float(state.params["mean"])}, {}

    examples = Examples(7, lambda item, rng: {"x": item + rng.random()})
    task = loop.Task(lambda *_: optimiser.init({"mean": jnp.zeros(())}), step, examples, validate)
    loop.run(config, workdir, loop.TaskKind(lambda _: task, command="", paths=()))
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(lambda: train(sys.argv[1], int(sys.argv[2]))))
