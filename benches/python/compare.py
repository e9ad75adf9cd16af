"""Measures the Python package beside `.kir`, and beside Taichi and Numba if they are installed.

    python benches/python/compare.py [--size small|cpu|gpu] [programs] [start] [launch]

Taichi uses its OpenGL back end, and so the same driver. It runs in processes of its own.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from programs import PROGRAMS
from timing import LAUNCHES, best_times

import kerneline as kl

HERE = Path(__file__).parent
CACHES = [
    "KERNELINE_CACHE_DIR",
    "TI_OFFLINE_CACHE_FILE_PATH",
    "NUMBA_CACHE_DIR",
    "MESA_SHADER_CACHE_DIR",
    "__GL_SHADER_DISK_CACHE_PATH",
]


def elsewhere(package, script, *arguments):
    """The seconds on a script's last line, run with empty caches. `None` if it can't run."""
    if importlib.util.find_spec(package) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        settings = {"EGL_PLATFORM": "surfaceless", "TI_SKIP_VERSION_CHECK": "ON"}
        done = subprocess.run(
            [sys.executable, HERE / script, *arguments],
            env=settings | dict(os.environ) | dict.fromkeys(CACHES, folder),
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        cause = [line for line in done.stderr.splitlines() if "Error" in line][-1:]
        print(f"{script} {' '.join(arguments)} failed: {cause or done.returncode}", file=sys.stderr)
        return None
    return np.array(done.stdout.splitlines()[-1].split(), float).squeeze()


def row(name, *cells):
    print(f"{name:<24}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def beside(theirs, ours, unit):
    return ("-", "-") if theirs is None else (f"{theirs / unit:.3f}", f"{theirs / ours:.2f}")


def programs(size):
    row("ms", "Python", ".kir", "Python/.kir", "Taichi", "Taichi/Python")
    for program in PROGRAMS:
        host = program.arguments(size)
        expected = program.expected(host)
        [from_file] = vars(
            kl.load(HERE.parent / f"programs/{program.name}.kir", fast_math=True)
        ).values()
        forms = [kl.kernel(program.function, fast_math=True), from_file]
        arrays = [kl.to_device(array) for array in host]
        for form in forms:
            for output in arrays[-len(expected) :]:
                output[...] = 0
            form(*arrays)
            for got, wanted in zip(arrays[-len(expected) :], expected, strict=True):
                np.testing.assert_allclose(got.numpy(), wanted, rtol=1e-3, atol=1e-3)
        ours, kir = best_times(forms, arrays, kl.finish)
        theirs = elsewhere("taichi", "with_taichi.py", program.name, size)
        cells = f"{ours * 1e3:.3f}", f"{kir * 1e3:.3f}", f"{ours / kir:.2f}"
        row(program.name, *cells, *beside(theirs, ours, 1e-3))


def start(_):
    row("import to first result", "seconds", "/Kerneline", "after NumPy", "/Kerneline")
    tools = ["kerneline", "taichi-opengl", "taichi-cpu", "numba"]
    turns = [[elsewhere(it.split("-")[0], "first_result.py", it) for it in tools] for _ in range(5)]
    best = [[None] * 2 if runs[0] is None else np.min(runs, 0) for runs in zip(*turns, strict=True)]
    for tool, (whole, own) in zip(tools, best, strict=True):
        row(tool, *beside(whole, best[0][0], 1), *beside(own, best[0][1], 1))


def launch(_):
    @kl.kernel
    def saxpy(a, x, y):
        for i in kl.forall(len(y)):
            y[i] += a * x[i]

    row("a cached launch", "microseconds", "/Kerneline")
    arguments = [0.5, kl.zeros(64, np.float32), kl.zeros(64, np.float32)]
    [ours] = best_times([saxpy], arguments, kl.finish, LAUNCHES)
    row("kerneline", *beside(ours, ours, 1e-6))
    row("taichi-opengl", *beside(elsewhere("taichi", "with_taichi.py", "launch"), ours, 1e-6))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (programs, start, launch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=["small", "cpu", "gpu"], default="cpu")
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    options = parser.parse_args()
    print(kl.device())
    for name in options.parts or parts:
        print()
        parts[name](options.size)
