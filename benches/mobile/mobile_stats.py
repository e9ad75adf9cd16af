#!/usr/bin/env python3
"""Statistics of GLSL ES 3.10 compute shaders from Mesa's Adreno and Mali compilers, with no GPU.

Run setup.sh first. All counts are static: a loop's body counts once.

  inst          instructions; on Adreno without nops
  ld, st        loads and stores in the disassembly, without Adreno's once-a-dispatch preamble
  loop.*        the same, of the instructions that lie on a cycle of the control flow
  regs          Adreno: full+half vec4 registers. Mali: 32-bit registers
  occ           Adreno: waves. Mali: 2 for full occupancy, 1 for half
  spill         spills:fills
  pre, stall    Adreno: loads in the preamble, and estimated cycles of waiting for memory
  cycles, alu   Mali: cycles of the busiest pipe, and of the busiest arithmetic pipe
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from disassembly import Isa, decode, listing, on_cycles

Statistics = dict[str, int | float | str]


@dataclass(frozen=True)
class Gpu:
    isa: Isa
    shim_id: str
    renderer: str
    """A part of the name that the driver must report."""


GPUS = {
    **{f"a{n}": Gpu("ir3", str(n), str(n)) for n in (630, 660, 730, 740, 750, 830)},
    "g72": Gpu("bifrost", "6221", "G72"),
    "g52": Gpu("bifrost", "7212", "G52"),
    "g57": Gpu("valhall", "9093", "G57"),
    "g610": Gpu("valhall", "a867", "G610"),
    "g720": Gpu("valhall", "c800:4", "G720"),
}
LOAD = re.compile(r"(ldib|isam|ldg|ldc|ldl|ldlw|ldp|LOAD|LD_PKA|LD_BUFFER)(\.|$)")
STORE = re.compile(r"(stib|stg|stl|stlw|stp|STORE)(\.|$)")


@dataclass
class Report:
    """What one driver made of one file."""

    file: str
    renderer: str
    log: str
    assembly: list[str]
    stats: Statistics = field(default_factory=dict)
    error: str = ""


def compile_all(root: Path, gpu: Gpu, files: list[str]) -> str:
    """Runs the harness on Mesa's arm64 build, over a shim in place of the kernel driver."""
    lib = f"{root}/arm64/usr/lib/aarch64-linux-gnu"
    env = {
        "PATH": f"{root}/host/usr/bin:/usr/bin",
        "LD_LIBRARY_PATH": f"{root}/host/usr/lib/x86_64-linux-gnu:{root}/host/lib/x86_64-linux-gnu",
        "__EGL_VENDOR_LIBRARY_DIRS": f"{root}/arm64/usr/share/glvnd/egl_vendor.d",
        "MESA_SHADER_CACHE_DISABLE": "true",
        # With the threaded context, freedreno's statistics never arrive.
        "GALLIUM_THREAD": "0",
    }
    if gpu.isa == "ir3":
        driver = "freedreno"
        env.update(FD_GPU_ID=gpu.shim_id, FD_MESA_DEBUG="shaderdb", IR3_SHADER_DEBUG="cs")
    else:
        driver = "panfrost"
        env.update(PAN_GPU_ID=gpu.shim_id, BIFROST_MESA_DEBUG="shaders")
    emulator = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", f"{root}/arm64"]
    guest = ["-E", f"LD_LIBRARY_PATH={lib}", "-E", f"LD_PRELOAD={lib}/lib{driver}_noop_drm_shim.so"]
    return subprocess.run(
        [*emulator, *guest, f"{root}/harness", *files],
        env=env,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=120 + 60 * len(files),
        check=False,
    ).stdout


def summarize(isa: Isa, message: str, assembly: list[str]) -> Statistics:
    """Joins the driver's own figures with counts from the disassembly."""
    items = (item.strip().split(" ", 1) for item in message.split("shader: ", 1)[1].split(","))
    own = {key: value for value, key in items}
    code = decode(isa, assembly)
    start = next((at + 1 for at, inst in enumerate(code) if inst.opcode == "shpe"), 0)
    body, loops = range(start, len(code)), [at for at in on_cycles(code) if at >= start]

    def count(pattern: re.Pattern[str], positions: Iterable[int]) -> int:
        return sum(1 for at in positions if pattern.match(code[at].opcode))

    working = (code[at] for at in loops if not code[at].opcode.lower().startswith("nop"))
    stats: Statistics = {
        "inst": int(next(own[key] for key in ("non-nops", "instrs", "inst") if key in own)),
        "ld": count(LOAD, body),
        "st": count(STORE, body),
        "loop.inst": sum(inst.issues for inst in working),
        "loop.ld": count(LOAD, loops),
        "loop.st": count(STORE, loops),
    }
    if isa == "ir3":
        return stats | {
            "regs": f"{own['full']}+{own['half']}h",
            "occ": int(own["waves"]),
            "spill": f"{own['stp']}:{own['ldp']}",
            "pre": count(LOAD, range(start)),
            "stall": int(own["systall"]),
        }
    return stats | {
        "regs": own.get("registers used", "-"),
        "occ": int(own["threads"]),
        "spill": own["spills:fills"],
        "cycles": round(float(own["cycles"]), 3),
        "alu": round(max(float(own.get(pipe, 0)) for pipe in ("arith", "fma", "cvt", "sfu")), 3),
    }


def measure(root: Path, gpu: Gpu, files: list[str]) -> Iterator[Report]:
    printed = compile_all(root, gpu, files).replace("MESA: info: ", "")
    head, *logs = re.split(r"^@FILE .*\n", printed, flags=re.MULTILINE)
    renderer = re.search(r"^@GL (.*)", head, re.MULTILINE)
    # Mesa falls back to llvmpipe without a word.
    if not renderer or gpu.renderer not in renderer[1] or "llvmpipe" in renderer[1]:
        sys.exit(f"the driver for {gpu.renderer} did not start:\n{head}")
    for file, log in zip(files, logs + [""] * len(files), strict=False):
        report = Report(file, renderer[1], log, listing(gpu.isa, log))
        error = re.search(r"^@ERR (.*)", log, re.MULTILINE)
        message = re.search(r"^@MSG (\S+ shader: \d+ inst.*)", log, re.MULTILINE)
        if error:
            report.error = error[1].strip()
        elif message and report.assembly:
            report.stats = summarize(gpu.isa, message[1], report.assembly)
        else:
            report.error = f"no statistics; the driver may have crashed: {log[-300:]}"
        yield report


def print_table(reports: list[Report]) -> None:
    width = max(len(report.file) for report in reports)
    columns = next((report.stats for report in reports if report.stats), {})
    print(f"== {reports[0].renderer}")
    print(" " * width, *(f"{name:>9}" for name in columns))
    for report in reports:
        cells = [f"{value:>9}" for value in report.stats.values()] or ["ERROR", report.error]
        print(report.file.ljust(width), *cells)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+")
    parser.add_argument("--env", type=Path, required=True, help="the folder that setup.sh filled")
    parser.add_argument("-g", "--gpus", default="a740,g52,g610", help="some of " + ",".join(GPUS))
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--dump", type=Path, metavar="DIR", help="keep disassemblies and logs")
    args = parser.parse_args()
    if not (args.env / "harness").exists():
        parser.error(f"there is no harness in {args.env}: run setup.sh")
    if unknown := [name for name in args.gpus.split(",") if name not in GPUS]:
        parser.error(f"unknown GPU {unknown[0]}")
    failed = False
    for name in args.gpus.split(","):
        reports = list(measure(args.env.resolve(), GPUS[name], args.files))
        failed |= any(report.error for report in reports)
        if not args.json:
            print_table(reports)
        for report in reports:
            if args.json:
                outcome = {"error": report.error} if report.error else {"stats": report.stats}
                print(json.dumps({"gpu": name, "file": report.file, **outcome}))
            if args.dump:
                args.dump.mkdir(parents=True, exist_ok=True)
                stem = f"{Path(report.file).stem}.{name}"
                (args.dump / f"{stem}.asm").write_text("\n".join(report.assembly) + "\n")
                (args.dump / f"{stem}.log").write_text(report.log)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
