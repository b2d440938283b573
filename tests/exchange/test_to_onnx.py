"""The translation of JAX's primitives, with JAX itself as the answer."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

from forensics_base.errors import UsageError
from forensics_core.exchange.exporting import Graph, translated
from forensics_core.exchange.runtime import open_session
from forensics_core.exchange.to_onnx import to_onnx
from tests.support import assert_close, random_like

SHAPE = jax.export.symbolic_shape("n, 2*h, 2*w, 4", constraints=["h >= 3", "w >= 3"])
KERNEL = random_like(np.empty((3, 3, 4, 4)))


def layers(x):
    """What users' networks are commonly made of."""
    n, h, w, _ = x.shape
    numbers = "NHWC", "HWIO", "NHWC"

    def turn(carry, row):
        return jnp.tanh(carry + row.sum()), carry.max()

    return {
        "activations": nn.gelu(x, False) + nn.elu(x) + nn.softplus(x) + nn.silu(x) + x.clip(-0.5, 0.5) ** 3,
        "norms": nn.softmax(x, 1) + jax.nn.standardize(x, (1, 2)) + nn.log_softmax(x) + x.cumsum(2),
        "convolved": jax.lax.conv_general_dilated(
            x, KERNEL[:, :, :2], (2, 1), "SAME", None, (1, 2), numbers, 2
        ),
        "transposed": jax.lax.conv_transpose(x, KERNEL, (2, 2), "SAME"),
        "max_pooled": nn.max_pool(x, (3, 3), (2, 2), "SAME"),
        "mean_pooled": nn.avg_pool(x, (2, 3), (2, 1), "SAME"),
        "nearest": jax.image.resize(x, (n, 2 * h, 2 * w, 4), "nearest"),
        "cubic": jax.image.resize(x, (n, h // 2, 3 * w, 4), "cubic"),
        "cut": jnp.pad(x, ((0, 0), (2, 1), (1, 2), (0, 0)), "reflect")[:, 1:-2, :, 2][:, ::-1],
        "joined": jnp.tile(jnp.stack(jnp.split(x, 2, -1)[::-1], 1), (1, 2, 1, 1, 1)),
        "products": jnp.einsum("nhwc,nvwd->nchdv", x, x),
        "window": jax.lax.dynamic_slice_in_dim(x, (x.sum() > 0) * 99, 2, 1),
        "pasted": jax.lax.dynamic_update_slice_in_dim(x, -x[..., :2], (x.sum() > 0) + 1, 3),
        "looped": jax.lax.scan(turn, x, KERNEL, reverse=True)[1],
    }


def test_one_graph_serves_sizes_that_it_was_not_traced_at():
    model = to_onnx(layers, {"x": jax.ShapeDtypeStruct(SHAPE, np.float32)})
    onnx.checker.check_model(model, full_check=True)
    session = open_session(model.SerializeToString())
    for shape in (1, 6, 10, 4), (3, 8, 6, 4):
        wanted = jax.jit(layers)(x := random_like(np.empty(shape), len(shape) + shape[0], 1))
        for name, found in zip(wanted, session.run(list(wanted), {"x": x}), strict=True):
            assert found.shape == wanted[name].shape, name
            assert_close(found, wanted[name])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (jnp.sort, "JAX's sort"),
        (lambda x: x * np.arange(x.shape[1]).sum(), "cannot be written as ONNX"),
        (lambda x: jnp.take(x, jnp.array([9]), 3, fill_value=7), "gives other y than in JAX"),
    ],
)
def test_what_cannot_be_translated_is_refused(function, words):
    with pytest.raises(UsageError, match=words):
        translated(Graph(lambda _, x: {"y": function(x)}, None, "x", SHAPE, (1, 6, 6, 4)))
