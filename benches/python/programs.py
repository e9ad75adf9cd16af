"""Ten array programs of several steps, written plainly, each with its result in NumPy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import kerneline as kl


def activation(x, bias, skip, y):
    m, n = y.shape
    for i, j in kl.forall(m, n):
        y[i, j] = x[i, j] + bias[j]
    for i, j in kl.forall(m, n):
        y[i, j] /= 1.0 + np.exp(-y[i, j])
    for i, j in kl.forall(m, n):
        y[i, j] += skip[i, j]


def columns(x, sums):
    m, n = x.shape
    for j in kl.forall(n):
        sums[j] = 0.0
    for i, j in kl.forall(m, n):
        sums[j] += x[i, j]


def dense(x, w, bias, y):
    (m, n), k = y.shape, x.shape[1]
    for i, j in kl.forall(m, n):
        y[i, j] = 0.0
        for p in range(k):
            y[i, j] += x[i, p] * w[p, j]
    for i, j in kl.forall(m, n):
        y[i, j] = max(y[i, j] - bias[j] * k / 2.0, 0.0)


def dot(x, y, total):
    total[()] = 0.0
    for i in kl.forall(len(x)):
        total[()] += x[i] * y[i]


def histogram(pixels, counts):
    for b in kl.forall(256):
        counts[b] = 0
    for i in kl.forall(len(pixels)):
        counts[pixels[i]] += 1


def jacobi(u, v, change):
    h, w = u.shape
    change[()] = 0.0
    for i, j in kl.forall(range(1, h - 1), range(1, w - 1)):
        v[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4.0
    for i, j in kl.forall(range(1, h - 1), range(1, w - 1)):
        change[()] = max(change[()], abs(v[i, j] - u[i, j]))


def layernorm(x, gain, bias, y):
    m, n = x.shape
    for i in kl.forall(m):
        mean = 0.0
        for j in range(n):
            mean += x[i, j]
        mean /= n
        spread = 0.0
        for j in range(n):
            spread += (x[i, j] - mean) ** 2
        scale = (spread / n + 1e-5) ** -0.5
        for j in range(n):
            y[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]


def matvec(a, x, y):
    for i in kl.forall(len(y)):
        y[i] = 0.0
        for j in range(len(x)):
            y[i] += a[i, j] * x[j]


def softmax(x, y):
    m, n = x.shape
    for i in kl.forall(m):
        top = x[i, 0]
        for j in range(1, n):
            top = max(top, x[i, j])
        total = 0.0
        for j in range(n):
            total += np.exp(x[i, j] - top)
        for j in range(n):
            y[i, j] = np.exp(x[i, j] - top) / total


def transpose(x, y):
    for j, i in kl.forall(y.shape):
        y[j, i] = x[i, j]


class Program(NamedTuple):
    function: Callable
    axes: str
    """The axes of each argument. The outputs come last."""
    numpy: Callable
    """The outputs, from the inputs."""
    sizes: dict[str, tuple[int, ...]]
    """The extents, in the order of the alphabet."""

    @property
    def name(self):
        return self.function.__name__

    def arguments(self, size):
        axes = self.axes.split(",")
        extents = dict(zip(sorted(set("".join(axes))), self.sizes[size], strict=True))
        shapes = [[extents[axis] for axis in array] for array in axes]
        random = np.random.default_rng(0)
        inputs = self.numpy.__code__.co_argcount
        if self.function is histogram:
            return [random.integers(0, 256, shapes[0], np.int32), np.zeros(shapes[1], np.int32)]
        return [
            random.random(shape, np.float32) if at < inputs else np.zeros(shape, np.float32)
            for at, shape in enumerate(shapes)
        ]

    def expected(self, arguments):
        inputs = arguments[: self.numpy.__code__.co_argcount]
        return self.numpy(*(it.astype(np.float64) if it.dtype.kind == "f" else it for it in inputs))


def _sizes(small, cpu, gpu):
    return {"small": small, "cpu": cpu, "gpu": gpu}


def _sweep(u):
    v = np.pad((u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4, 1)
    return [v, abs(v - u)[1:-1, 1:-1].max()]


def _normalized(x, gain, bias):
    centred = x - x.mean(1, keepdims=True)
    return [centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias]


PROGRAMS = [
    Program(
        activation,
        "mn,n,mn,mn",
        lambda x, bias, skip: [(x + bias) / (1 + np.exp(-(x + bias))) + skip],
        _sizes((21, 37), (512, 1024), (8192, 8192)),
    ),
    Program(columns, "mn,n", lambda x: [x.sum(0)], _sizes((301, 21), (16384, 64), (1 << 19, 128))),
    Program(
        dense,
        "mk,kn,n,mn",
        lambda x, w, bias: [np.maximum(x @ w - bias * len(w) / 2, 0)],
        _sizes((29, 37, 53), (192, 192, 192), (512, 4096, 4096)),
    ),
    Program(dot, "n,n,", lambda x, y: [x @ y], _sizes((1003,), (1 << 20,), (1 << 26,))),
    Program(
        histogram,
        "n,b",
        lambda pixels: [np.bincount(pixels, minlength=256)],
        _sizes((256, 5003), (256, 1 << 20), (256, 1 << 26)),
    ),
    Program(jacobi, "hw,hw,", _sweep, _sizes((23, 37), (512, 512), (8192, 8192))),
    Program(layernorm, "mn,n,n,mn", _normalized, _sizes((21, 301), (256, 1024), (32768, 1024))),
    Program(matvec, "mn,n,m", lambda a, x: [a @ x], _sizes((37, 301), (1024, 1024), (8192, 8192))),
    Program(
        softmax,
        "mn,mn",
        lambda x: [np.exp(x) / np.exp(x).sum(1, keepdims=True)],
        _sizes((21, 301), (256, 1024), (8192, 4096)),
    ),
    Program(transpose, "mn,nm", lambda x: [x.T], _sizes((37, 53), (1024, 1024), (8192, 8192))),
]
