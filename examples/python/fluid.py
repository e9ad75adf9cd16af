"""Two jets of dye meet in an incompressible fluid, simulated by Stam's "Stable Fluids"."""

import math

import numpy as np
import picture

import kerneline as kl

SWEEPS = 12
# Each jet's row and column as fractions of the box, its direction, and its colour.
JETS = (
    ((0.52, 0.12), (0.0, 1.0), (1.0, 0.45, 0.1)),
    ((0.46, 0.88), (0.15, -1.0), (0.1, 0.55, 1.0)),
)


def sample(field, y, x):
    """A field between its cells. The box wraps around."""
    n = len(field)
    top, left = math.floor(y), math.floor(x)
    down, across = y - top, x - left
    above, below = field[top % n], field[(top + 1) % n]
    upper = above[left % n] * (1 - across) + above[(left + 1) % n] * across
    lower = below[left % n] * (1 - across) + below[(left + 1) % n] * across
    return upper * (1 - down) + lower * down


def neighbours(field, i, j):
    """The cells above, below, to the left and to the right. Index -1 is the last."""
    n = len(field)
    return field[i - 1, j], field[(i + 1) % n, j], field[i, j - 1], field[i, (j + 1) % n]


def relax(pressure, divergence, better):
    for i, j in kl.forall(better.shape):
        better[i, j] = (sum(neighbours(pressure, i, j)) - divergence[i, j]) / 4


@kl.kernel
def step(fields, pressure):
    """`fields` holds the velocity down and across, and then red, green and blue."""
    n = len(pressure)
    moved = np.empty_like(fields)
    for k, i, j in kl.forall(fields.shape):
        value = sample(fields[k], i - fields[0, i, j], j - fields[1, i, j])
        for (y, x), direction, colour in JETS:
            weight = math.exp(-((i / n - y) ** 2 + (j / n - x) ** 2) * 1500)
            wanted = direction[k] * n / 80 if k < 2 else 1.3 * colour[k - 2]
            value += (wanted - value) * weight
        moved[k, i, j] = value

    divergence, spare = np.empty((n, n)), np.empty((n, n))
    for i, j in kl.forall(n, n):
        up, down, _, _ = neighbours(moved[0], i, j)
        _, _, left, right = neighbours(moved[1], i, j)
        divergence[i, j] = (down - up + right - left) / 2
    for _ in range(SWEEPS):
        relax(pressure, divergence, spare)
        relax(spare, divergence, pressure)

    fields[:] = moved
    for i, j in kl.forall(n, n):
        up, down, left, right = neighbours(pressure, i, j)
        fields[0, i, j] -= (down - up) / 2
        fields[1, i, j] -= (right - left) / 2


if __name__ == "__main__":
    given = picture.options("fluid", __doc__, size=160, steps=220)
    fields = kl.zeros((5, given.size, given.size), np.float32)
    pressure = kl.zeros((given.size, given.size), np.float32)
    for _ in range(given.steps):
        step(fields, pressure)
    picture.save(given.output, fields[2:].numpy().transpose(1, 2, 0))
