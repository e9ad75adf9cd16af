"""The same programs in Taichi, on OpenGL. Prints the seconds for one of them, or for a launch."""

import sys

import numpy as np
import taichi as ti
from programs import PROGRAMS
from timing import LAUNCHES, best_times

ti.init(arch=ti.opengl, enable_fallback=False)
Array = ti.types.ndarray()


@ti.kernel
def activation(x: Array, bias: Array, skip: Array, y: Array):
    for i, j in y:
        y[i, j] = x[i, j] + bias[j]
    for i, j in y:
        y[i, j] /= 1.0 + ti.exp(-y[i, j])
    for i, j in y:
        y[i, j] += skip[i, j]


@ti.kernel
def columns(x: Array, sums: Array):
    for j in sums:
        sums[j] = 0.0
    for i, j in x:
        sums[j] += x[i, j]


@ti.kernel
def dense(x: Array, w: Array, bias: Array, y: Array):
    for i, j in y:
        y[i, j] = 0.0
        for p in range(x.shape[1]):
            y[i, j] += x[i, p] * w[p, j]
    for i, j in y:
        y[i, j] = max(y[i, j] - bias[j] * x.shape[1] / 2.0, 0.0)


@ti.kernel
def dot(x: Array, y: Array, total: Array):
    total[0] = 0.0
    for i in x:
        total[0] += x[i] * y[i]


@ti.kernel
def histogram(pixels: Array, counts: Array):
    for b in range(256):
        counts[b] = 0
    for i in pixels:
        counts[pixels[i]] += 1


@ti.kernel
def jacobi(u: Array, v: Array, change: Array):
    change[0] = 0.0
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        v[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4.0
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        ti.atomic_max(change[0], abs(v[i, j] - u[i, j]))


@ti.kernel
def layernorm(x: Array, gain: Array, bias: Array, y: Array):
    for i in range(x.shape[0]):
        n, mean, spread = x.shape[1], 0.0, 0.0
        for j in range(n):
            mean += x[i, j]
        mean /= n
        for j in range(n):
            spread += (x[i, j] - mean) ** 2
        scale = ti.rsqrt(spread / n + 1e-5)
        for j in range(n):
            y[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]


@ti.kernel
def matvec(a: Array, x: Array, y: Array):
    for i in y:
        y[i] = 0.0
        for j in range(x.shape[0]):
            y[i] += a[i, j] * x[j]


@ti.kernel
def softmax(x: Array, y: Array):
    for i in range(x.shape[0]):
        top, total = x[i, 0], 0.0
        for j in range(1, x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            total += ti.exp(x[i, j] - top)
        for j in range(x.shape[1]):
            y[i, j] = ti.exp(x[i, j] - top) / total


@ti.kernel
def transpose(x: Array, y: Array):
    for j, i in y:
        y[j, i] = x[i, j]


@ti.kernel
def saxpy(a: ti.f32, x: Array, y: Array):
    for i in y:
        y[i] += a * x[i]


def to_device(values):
    values = np.atleast_1d(values)
    array = ti.ndarray(ti.f32 if values.dtype == np.float32 else ti.i32, values.shape)
    array.from_numpy(values)
    return array


def main(name, size=None):
    if name == "launch":
        arrays = [to_device(np.zeros(64, np.float32)) for _ in range(2)]
        return best_times([saxpy], [0.5, *arrays], ti.sync, LAUNCHES)
    [program] = (it for it in PROGRAMS if it.name == name)
    host, kernel = program.arguments(size), globals()[name]
    arrays, expected = [to_device(array) for array in host], program.expected(host)
    kernel(*arrays)
    for got, wanted in zip(arrays[-len(expected) :], expected, strict=True):
        np.testing.assert_allclose(got.to_numpy(), wanted, rtol=1e-2, atol=1e-3)
    return best_times([kernel], arrays, ti.sync)


if __name__ == "__main__":
    print(*main(*sys.argv[1:]))
