import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kerneline as kl

ROOT = Path(__file__).parents[3]
os.environ["KERNELINE_CACHE_DIR"] = ""


@pytest.fixture
def little_optimization(monkeypatch):
    """The optimizer has its own tests, and is slow in a debug build."""
    monkeypatch.setattr(kl, "kernel", functools.partial(kl.kernel, level=0))


def agree(function, *args, rtol=1e-5, atol=0.0, **options):
    """Runs a function as plain Python and as a kernel, and compares all that the two leave."""
    plain, ours = ([it.copy("K") if hasattr(it, "base") else it for it in args] for _ in range(2))
    with np.errstate(all="ignore"):
        expected = function(*plain)
    result = kl.kernel(function, **{"level": 0, **options})(*ours)
    for got, wanted in [*zip(ours, plain, strict=True), (result, expected)]:
        if isinstance(wanted, np.ndarray) and wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted)
        elif wanted is not None and not callable(wanted):
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)


def fails(exception, message, function, *args, **options):
    """Expects an error that quotes the function's line that is marked `# here`."""
    with pytest.raises(exception, match=message) as caught:
        kl.kernel(function, **{"level": 0, **options})(*args)
    assert "# here" in str(caught.value)


def python(*arguments, **environment):
    """Runs a new interpreter, and gives what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).uniform(-2, 2, shape).astype(dtype)
