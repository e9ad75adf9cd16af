"""The one way in which every tool's launches are timed."""

import time

LAUNCHES = 2000
_BATCH_SECONDS = 0.05
_TURNS = 7


def best_times(kernels, arguments, finish, repeats=None):
    """Each kernel's seconds for a call, in its best batch. They take turns, so drift hits all."""

    def mean(kernel, count):
        finish()
        start = time.perf_counter()
        for _ in range(count):
            kernel(*arguments)
        finish()
        return (time.perf_counter() - start) / count

    for kernel in kernels:
        mean(kernel, 1)
    repeats = repeats or min(int(_BATCH_SECONDS / mean(kernels[0], 1)) + 1, LAUNCHES)
    turns = [[mean(kernel, repeats) for kernel in kernels] for _ in range(_TURNS)]
    return [min(column) for column in zip(*turns, strict=True)]
