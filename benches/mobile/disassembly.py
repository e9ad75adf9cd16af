"""Reads the disassembly that Mesa prints for Adreno and Mali, as far as its control flow."""

import re
from dataclasses import dataclass
from typing import Literal

Isa = Literal["ir3", "bifrost", "valhall"]


@dataclass(frozen=True)
class Instruction:
    opcode: str
    issues: int
    successors: list[int]


def listing(isa: Isa, log: str) -> list[str]:
    """The lines of a driver's log that are its final code."""
    if isa == "ir3":
        lines = log.partition("Native code for")[2].splitlines()[1:]
        return [line for line in lines if line.strip() and line[0] not in ";@"]
    if isa == "valhall":
        lines = log.rpartition("\n}")[2].splitlines()
        return [line.strip() for line in lines if re.match(r"   [A-Z]", line)]
    lines = log[log.find("\nclause_0:") :].splitlines()
    return [line.strip() for line in lines if re.match(r"clause_\d+:|ds\(|    [*+]", line)]


def decode(isa: Isa, lines: list[str]) -> list[Instruction]:
    labels: dict[str, int] = {}
    # Each opcode, with its issues, and the positions or labels that may follow it.
    pending: list[tuple[str, int, list[int | str]]] = []
    ends_shader = False
    for number, line in enumerate(lines):
        if re.fullmatch(r"\w+:", line):
            labels[line[:-1]] = len(pending)
            continue
        if line.startswith("ds("):
            ends_shader = " eos" in line
            continue
        opcode = re.sub(r"^(\(\w+\) ?)*[*+]?", "", line).split()[0]
        following = len(pending) + 1
        targets: list[int | str] = []
        if isa == "ir3":
            targets += re.findall(r"#(l\d+)", line)
            stops = opcode in ("jump", "end")
        elif isa == "valhall":
            if opcode.startswith("BRANCHZ"):
                targets += [following + int(n) for n in re.findall(r"offset:(-?\d+)", line)]
            is_always_taken = bool(targets) and ".eq" in opcode and line.split()[1] == "0x0,"
            stops = ".end" in opcode or is_always_taken
        else:
            targets += re.findall(r"clause_\d+", line)
            ends_clause = number + 1 == len(lines) or lines[number + 1].endswith(":")
            stops = opcode == "JUMP" or (ends_shader and ends_clause)
        repeats = re.search(r"\(rpt(\d)\)", line)
        issues = 1 + int(repeats[1]) if repeats else 1
        pending.append((opcode, issues, targets if stops else [following, *targets]))

    def positions(targets: list[int | str]) -> list[int]:
        found = (at if isinstance(at, int) else labels.get(at, len(pending)) for at in targets)
        return [at for at in found if at < len(pending)]

    return [Instruction(opcode, issues, positions(targets)) for opcode, issues, targets in pending]


def on_cycles(code: list[Instruction]) -> set[int]:
    """The positions of the instructions that can reach themselves."""
    forward = [inst.successors for inst in code]
    backward: list[list[int]] = [[] for _ in code]
    for at, successors in enumerate(forward):
        for successor in successors:
            backward[successor].append(at)
    heads = {head for at, successors in enumerate(forward) for head in successors if head <= at}
    return {at for head in heads for at in reach(head, forward) & reach(head, backward)}


def reach(start: int, edges: list[list[int]]) -> set[int]:
    seen: set[int] = set()
    waiting = list(edges[start])
    while waiting:
        if (at := waiting.pop()) not in seen:
            seen.add(at)
            waiting += edges[at]
    return seen
