"""Prints the seconds to a first matrix product: with the import of NumPy, and without it."""

import sys
import time


def with_kerneline(a, b, c):
    import kerneline as kl

    @kl.kernel
    def matmul(a, b, c):
        for i, j in kl.forall(c.shape[0], c.shape[1]):
            c[i, j] = 0
            for p in range(a.shape[1]):
                c[i, j] += a[i, p] * b[p, j]

    matmul(a, b, c)


def with_taichi(a, b, c, arch):
    import taichi as ti

    ti.init(arch=getattr(ti, arch), enable_fallback=False)

    @ti.kernel
    def matmul(a: ti.types.ndarray(), b: ti.types.ndarray(), c: ti.types.ndarray()):
        for i, j in ti.ndrange(c.shape[0], c.shape[1]):
            c[i, j] = 0
            for p in range(a.shape[1]):
                c[i, j] += a[i, p] * b[p, j]

    matmul(a, b, c)


def with_numba(a, b, c):
    import numba

    @numba.njit(parallel=True)
    def matmul(a, b, c):
        for i in numba.prange(c.shape[0]):
            for j in range(c.shape[1]):
                c[i, j] = 0
                for p in range(a.shape[1]):
                    c[i, j] += a[i, p] * b[p, j]

    matmul(a, b, c)


def main(tool, *details):
    start = time.perf_counter()
    import numpy as np

    a, b, c = (np.ones(shape, np.float32) for shape in [(64, 32), (32, 48), (64, 48)])
    with_arrays = time.perf_counter()
    globals()[f"with_{tool}"](a, b, c, *details)
    print(time.perf_counter() - start, time.perf_counter() - with_arrays)
    assert (c == 32).all()


if __name__ == "__main__":
    main(*sys.argv[1].split("-"))
