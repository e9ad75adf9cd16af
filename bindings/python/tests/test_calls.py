"""Arguments, the enclosing scope, arrays on the device, threads and processes."""

import linecache
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, floats, python

import kerneline as kl

GAIN = 2.0


@kl.kernel(level=1)
def axpy(x, y, a=1.0):
    for i in kl.forall(y.shape):
        y[i] += a * x[i]


def test_views_of_numpy_arrays():
    views = [np.asfortranarray, lambda a: a[::-1, ::2], lambda a: a.astype(">f4"), lambda a: a[:0]]
    for view in views:
        whole = floats(4, 6)
        x, y = view(floats(4, 6) + 1), view(whole)
        x.flags.writeable = False
        expected = y + 3 * x
        axpy(y=y, a=3.0, x=x)
        np.testing.assert_allclose(y, expected, rtol=1e-6)
    row = np.broadcast_to(np.float32(1), (2, 2))
    with pytest.raises(ValueError, match="`y`, which is read-only"):
        axpy(row.copy(), row)


@pytest.mark.parametrize("place", [np.array, kl.to_device])
def test_arrays_that_share_memory(place):
    @kl.kernel(level=1)
    def gather(x, at, y):
        for i in kl.forall(len(y)):
            y[i] = x[at[i]]

    @kl.kernel(level=1)
    def mirror(x, y):
        for i in kl.forall(len(y)):
            y[i] = x[-1 - i]

    a = place(np.arange(6, dtype=np.float32))
    axpy(a[::2], a[1::2])
    axpy(a, a)
    assert np.asarray(a).tolist() == [0, 2, 4, 10, 8, 18]
    with pytest.raises(ValueError, match="share elements"):
        axpy(a[:-1], a[1:])
    with pytest.raises(kl.CompileError, match="one array"):
        gather(a, np.arange(6), a)
    mirror(place(floats(6)), a)
    with pytest.raises(kl.CompileError, match="iteration"):
        mirror(a, a)


def test_arrays_on_the_device():
    host = np.arange(24).reshape(4, 6)
    d = kl.to_device(host)
    for array in host, d:
        array[1:, ::-2] = [7, 8, 9]
        array.T[0] = -1
    assert (d.shape, d.dtype, int(d[2, 5])) == ((4, 6), np.int64, 7)
    np.testing.assert_array_equal(d.numpy(), host, strict=True)
    np.testing.assert_array_equal(d.reshape(2, -1)[::-1, 3].numpy(), host.reshape(2, -1)[::-1, 3])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(d)), host)


def test_a_change_in_the_enclosing_scope_is_seen(monkeypatch):
    weights, table = [1.0], np.ones(1, np.float32)

    def make(offset):
        @kl.kernel(level=0)
        def fill(out):
            out[()] = GAIN * weights[0] + offset

        return fill

    def results(*kernels):
        # The second call of each takes the short way.
        return [kernel(out) or float(out) for kernel in kernels for _ in range(2)][1::2]

    out, first, second = kl.zeros((), np.float32), make(0), make(10)
    assert results(first, second) == [2, 12]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert results(first) == [3]
    weights[0] = 2.0
    assert results(first) == [6]
    look_up = kl.kernel(lambda: table[0], level=0)
    assert [look_up(), table.fill(5), look_up()] == [1, None, 5]


def test_a_method_sees_the_attributes_of_its_object():
    class Counter:
        def __init__(self):
            self.step, self.total = 2, np.zeros((), np.int32)

        def doubled(self):
            return 2 * self.step

        @kl.kernel(level=0)
        def advance(self):
            self.total[()] += self.doubled()

    counter = Counter()
    counter.advance()
    counter.step = 5
    counter.advance()
    assert counter.total == 14


def test_a_repeated_call_runs_no_python_and_heeds_new_values(monkeypatch):
    @kl.kernel(level=1)
    def pick(x, out, at):
        out[()] = x[at]

    x, out = kl.to_device([1.0, 2.0, 3.0]), kl.zeros(())
    pick(x, out, 0)
    with monkeypatch.context() as patch:
        patch.setattr(pick, "_call", None)
        pick(x, out, 1)
        assert float(out) == 2
        pick(x, out, 9)
        with pytest.raises(IndexError, match="index 9"):
            kl.finish()
    pick(x, out, -1)
    assert float(out) == 3


def test_a_default_that_was_passed_too_is_not_taken_for_every_argument():
    first, second = kl.to_device(1.0), kl.to_device(10.0)

    @kl.kernel(level=0)
    def double(x, into=first):
        into[()] += x[()]

    double(first)
    double(second)
    assert (float(first), float(second)) == (12, 10)


def test_options():
    def spread(x, n):
        for i in kl.forall(len(x)):
            x[i] = len(np.zeros(n)) / (i * i + 1)

    x = np.zeros(3, np.int32)
    with pytest.raises(kl.CompileError, match="constants"):
        kl.kernel(spread)(x, 2)
    kernel = kl.kernel(spread, level=0, constants=["n"], checks=False, float_type=np.float32)
    assert [kernel(x, n) or x.tolist() for n in (10, 20)] == [[10, 5, 2], [20, 10, 4]]
    assert not re.search("py_checks|f64", kernel.kir(x, 1))
    with pytest.raises(ValueError, match="`level` is one of"):
        kl.kernel(spread, level=4, constants=["n"])(x, 2)


def test_a_view_must_lie_in_its_buffer():
    d = kl.zeros(4, np.float32)
    if kl.device() != "interpreter":
        launch = axpy._prepare((d, d), {})
        for strides, offset in ([2], 0), ([-1], 2):
            launch.values[-1] = kl._native.View(d._buffer, ("f32", 1), 0, [4], strides, offset)
            with pytest.raises(ValueError, match="doesn't fit in 4 elements"):
                launch.run()


def test_threads_share_kernels_and_arrays():
    ones = kl.to_device(np.ones((2, 2), np.float32))

    def work(times):
        y = kl.zeros((2, 2), np.float32)
        for _ in range(times):
            axpy(ones, y)
        return y

    with ThreadPoolExecutor(4) as pool:
        assert [float(y[0, 0]) for y in pool.map(work, range(20, 28))] == [*range(20, 28)]


def test_a_kernel_shows_checks_and_tunes_itself():
    @kl.kernel(level=2)
    def scatter(x, at, y):
        for i in kl.forall(len(x)):
            y[at[i]] = x[i] * x[i]

    x, at, y = floats(4), np.arange(4, dtype=np.int32), np.zeros(4, np.float32)
    assert "#version" in scatter.glsl(x, at, y)
    assert "@compute" in scatter.wgsl(x, at, y)["shaders"][0]["wgsl"]
    line = scatter.py_func.__code__.co_firstlineno + 3
    assert f"test_calls.py:{line}: load removed" in scatter.explain(x, at, y)
    scatter.check(x, at, y)
    with pytest.raises(RuntimeError, match=f"(?s)race.*line {line}"):
        scatter.check(x, at // 2, y)
    scatter.tune(x, at, y, budget=0)
    assert not y.any()
    scatter(x, at, y)
    np.testing.assert_allclose(y, x * x)


KIR = """
kernel scale<T>(x: mut vec2<T>[n], by: T, const ADD: i32 = 0) {
    forall i in 0..n { x[i] = x[i] * by + T(ADD); }
}
kernel number(x: mut u32[n]) { x[global_id.x] = local_id.x; }
kernel copy(x: f32[n], y: mut f32[n]) { forall i in 0..n { y[i] = x[i]; } }
"""
USE_KIR = """
import sys, numpy as np, kerneline as kl
file = kl.load(sys.argv[1], level=1)
x, ids = np.ones((2, 2), np.int32), kl.zeros(4, np.uint32)
file.scale(x, 3, ADD=1)
file.number.launch_over([4], [2], ids)
for wrong in [(np.ones(2, "f"), np.ones(3, "f")), (np.ones(2), np.ones(2))]:
    try:
        file.copy(*wrong)
    except ValueError:
        print("refused")

@kl.kernel
def halve(x):
    for i in kl.forall(len(x)):
        x[i] = x[i] // (i - 1)

print(kl.device() == "interpreter", x.sum(), ids[::-1].numpy())
try:
    halve(x[0])
except ZeroDivisionError:
    print("raised")
"""


@pytest.mark.parametrize("has_driver", [True, False])
def test_files_with_and_without_a_driver(tmp_path, has_driver):
    (tmp_path / "a.kir").write_text(KIR)
    hidden = {} if has_driver else {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    printed = python("-c", USE_KIR, tmp_path / "a.kir", **hidden)
    is_interpreted = not has_driver or kl.device() == "interpreter"
    assert printed.startswith(f"refused\nrefused\n{is_interpreted} 16 [1 0 1 0]\nraised\n")
    assert has_driver or "InterpreterWarning: kernels run in the interpreter" in printed


def test_a_forked_process_is_refused():
    script = """
import os, kerneline as kl
d = kl.to_device([1.0])
if os.fork():
    os.wait()
    print(d.numpy())
else:
    try:
        d.numpy()
    except RuntimeError as error:
        print(error, flush=True)
    # As in multiprocessing. A driver's exit handler would end the parent's context.
    os._exit(0)
"""
    assert '"spawn" or "forkserver"\n[1.]' in python("-c", script)


def test_source_from_a_notebook_cell(monkeypatch):
    # IPython keeps a cell's text in `linecache`, under a name that no file has.
    cell = "await other()\n\n@kl.kernel(level=0)\ndef twice(x):\n    return 2 * x\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    names = {"kl": kl}
    exec(compile(cell.replace("await other()", ""), "<cell>", "exec"), names)
    assert names["twice"](21) == 42
    with pytest.raises(kl.CompileError, match="can't be found"):
        kl.kernel(eval("lambda: 1"))


def test_optimize_and_the_command():
    shader = ROOT / "benches/kernels/saxpy.comp"
    command = Path(sys.executable).with_name("glsl-dump")
    with pytest.warns(UserWarning, match="more than a device must have"):
        optimized = kl.optimize(shader.read_text(), no_alias=True)
    assert python(command, "--no-alias", shader).startswith(optimized)
    assert python("-m", "kerneline", "--version") == f"glsl-dump {kl.__version__}\n"
    assert kl.optimize(shader.read_text(), target="wgsl") == python(command, "--emit=wgsl", shader)
    with pytest.raises(kl.CompileError, match="glsl:2"):
        kl.optimize("#version 310 es\nvoid main() { x = 1; }")
