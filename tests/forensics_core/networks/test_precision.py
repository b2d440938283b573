import jax
import jax.numpy as jnp
import numpy as np

from forensics_core.nn.precision import computing_in, product
from tests.support import assert_close


def test_a_mixed_product_and_its_gradients_are_those_of_the_rounded_factors():
    a, b, g = (
        np.random.default_rng(n).normal(size=s).astype("f")
        for n, s in enumerate([(2, 5, 7), (7, 3), (2, 5, 3)])
    )
    with computing_in("bfloat16"):
        found, back = jax.vjp(product, a, b)
        gradients = back(g)
    ra, rb, rg = (x.astype(jnp.bfloat16).astype("f") for x in (a, b, g))
    assert_close((found, *gradients), (ra @ rb, rg @ rb.T, np.einsum("nti,nto->io", ra, rg)), 1e-5)
    assert np.abs(found - a @ b).max() > 1e-3
