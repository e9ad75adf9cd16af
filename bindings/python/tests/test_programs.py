"""The benchmark's programs, the examples and the manual."""

import re
import runpy
import sys
import zlib

import numpy as np
import pytest
from conftest import ROOT

import kerneline as kl

PROGRAMS = runpy.run_path(str(ROOT / "benches/python/programs.py"))["PROGRAMS"]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_programs_agree_with_numpy(program):
    arguments = program.arguments("small")
    expected = program.expected(arguments)
    kernel = kl.kernel(program.function, level=2)
    kernel(*arguments)
    for got, wanted in zip(arguments[-len(expected) :], expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    # With fast math, Python's meaning costs nothing, but for the index that comes from data.
    text = kl.kernel(program.function, fast_math=True).kir(*arguments)
    assert ("py_" in text or "is_nan" in text) == (program.name == "histogram")


@pytest.mark.usefixtures("little_optimization")
@pytest.mark.parametrize("name", ["fluid", "fractal", "nbody"])
def test_examples_draw_a_picture(name, tmp_path, monkeypatch):
    folder, picture = ROOT / "examples/python", tmp_path / "out.png"
    flags = ["--size=32", "--steps=4", *["--bodies=40"] * (name == "nbody")]
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", [name, str(picture), *flags])
    runpy.run_path(str(folder / f"{name}.py"), run_name="__main__")
    pixels = zlib.decompressobj().decompress(picture.read_bytes().split(b"IDAT", 1)[1])
    assert len(set(pixels)) > 20


@pytest.mark.usefixtures("little_optimization")
def test_the_manual(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(blocks))
    monkeypatch.chdir(ROOT)
    assert "#version" in runpy.run_path(str(tmp_path / "manual.py"))["glsl"]
