"""Winograd's minimal filtering (Lavin and Gray 2016), for square kernels of 2 to 4 and no padding.

A tile of the input and the kernel are read as polynomials, evaluated at a few points, multiplied there, and
interpolated back. That takes a quarter to two fifths of the multiplications. Each transform is
one matrix product.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

_POINTS = (0, 1, -1, 0.5, -2)  # and infinity; these keep float32's error under 1e-5
TILES = {2: 4, 3: 4, 4: 3}  # outputs along a tile's side, by kernel size


def correlate(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """From (N, H, W, C) and (K, K, C, O) to (N, H − K + 1, W − K + 1, O)."""
    size, _, inputs, outputs = kernel.shape
    tile, (_, of_kernel, of_output) = TILES[size], _transforms(size)
    height, width = (side - size + 1 for side in x.shape[1:3])
    products = _evaluated(x, size) @ (of_kernel @ kernel.reshape(size * size, -1)).reshape(
        -1, inputs, outputs
    )
    rows, columns = -(-height // tile), -(-width // tile)
    y = (of_output.T @ products.reshape(len(products), -1)).reshape(
        tile, tile, len(x), rows, columns, outputs
    )
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(len(x), rows * tile, -1, outputs)[:, :height, :width]


def kernel_gradient(x: jax.Array, g: jax.Array) -> jax.Array:
    """Of `correlate`, given its output's cotangent `g`."""
    size = x.shape[1] - g.shape[1] + 1
    _, of_kernel, of_output = _transforms(size)
    tiles = _tiles(g, TILES[size], TILES[size])
    spread = (of_output @ tiles.reshape(len(tiles), -1)).reshape(-1, *tiles.shape[1:])
    products = _evaluated(x, size).mT @ spread
    return (of_kernel.T @ products.reshape(len(products), -1)).reshape(size, size, *products.shape[1:])


def _evaluated(x: jax.Array, size: int) -> jax.Array:
    """(points², tiles, C)."""
    tiles = _tiles(x, TILES[size], TILES[size] + size - 1)
    return (_transforms(size)[0] @ tiles.reshape(len(tiles), -1)).reshape(tiles.shape)


def _tiles(x: jax.Array, stride: int, side: int) -> jax.Array:
    """(side², tiles, C): each position of every tile, with zeros past the map's end."""
    spare = [-(length - side) % stride for length in x.shape[1:3]]
    x = jnp.pad(x, ((0, 0), (0, spare[0]), (0, spare[1]), (0, 0)))
    height, width = (length - side + 1 for length in x.shape[1:3])
    parts = [x[:, i : i + height : stride, j : j + width : stride] for i in range(side) for j in range(side)]
    return jnp.stack(parts).reshape(side * side, -1, x.shape[-1])


@functools.cache
def _transforms(size: int) -> tuple[np.ndarray, ...]:
    """For both axes at once: of an input tile, of the kernel, and of an output tile."""
    count = TILES[size] + size - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: count - 1], terms, increasing=True), np.eye(terms)[-1]])

    along_one = np.linalg.inv(evaluation(count)).T, evaluation(size), evaluation(TILES[size])
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in along_one)
