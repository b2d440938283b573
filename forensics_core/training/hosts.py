"""What several hosts must do together. With one host, each function does the obvious."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from forensics_base.errors import UsageError
from forensics_core.nn import Tree


def is_first() -> bool:
    """This host writes the logs."""
    return jax.process_index() == 0


def any_host(flag: bool) -> bool:
    return any(of_each(flag))


def of_each(value: int) -> list[int]:
    """Every host must ask at the same point."""
    if jax.process_count() == 1:
        return [value]
    return list(multihost_utils.process_allgather(np.int32(value)).tolist())


@contextmanager
def together() -> Iterator[None]:
    """Hosts leave the block together. If one is refused, all are, and none waits for ever."""
    try:
        yield
    except Exception:
        any_host(True)
        raise
    if any_host(False):
        raise UsageError("Another host of this run stopped; its output says why.")


def shared(tree: Tree) -> Tree:
    """From `devices.place`'s copies to arrays that span the hosts, so that Orbax has each write a part."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    mesh = jax.sharding.Mesh(jax.devices(), ("batch",))
    return multihost_utils.host_local_array_to_global_array(tree, mesh, jax.P())
