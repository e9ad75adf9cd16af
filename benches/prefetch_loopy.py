"""Prints the CPU seconds of each of Loopy's add_prefetch calls on the kernel of prefetch.rs."""

import argparse
import time

import loopy
import numpy as np

TILE = 16


def fused(einsums: int) -> loopy.TranslationUnit:
    """The einsums in workgroups of 16 by 8, with each sum split into tiles.

    Each has indices of its own, since a prefetch must find all that it sweeps in one domain.
    """
    domain = "{[e#, i#, j#]: 0 <= e# < n and 0 <= i#, j# < p}"
    statement = "out#[e#, i#] = sum(j#, d#[i#, j#] * u#[e#, j#])"
    domains = [domain.replace("#", str(k)) for k in range(einsums)]
    statements = [statement.replace("#", str(k)) for k in range(einsums)]
    shapes = {"d": "p, p", "u": "n, p", "out": "n, p"}
    arrays = [
        loopy.GlobalArg(f"{stem}{k}", np.float32, shape=shape)
        for k in range(einsums)
        for stem, shape in shapes.items()
    ]
    kernel = loopy.make_kernel(domains, statements, [*arrays, ...], lang_version=(2018, 2))
    for k in range(einsums):
        kernel = loopy.split_iname(kernel, f"i{k}", 16, outer_tag="g.0", inner_tag="l.0")
        kernel = loopy.split_iname(kernel, f"e{k}", 8, outer_tag="g.1", inner_tag="l.1")
        kernel = loopy.split_iname(kernel, f"j{k}", TILE)
    return kernel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("einsums", type=int)
    parser.add_argument("budget", type=float, help="the seconds after which no call starts")
    args = parser.parse_args()
    kernel, spent = fused(args.einsums), 0.0
    for k in range(args.einsums):
        for array, across in ((f"d{k}", f"i{k}_inner"), (f"u{k}", f"e{k}_inner")):
            if spent > args.budget:
                return
            start = time.process_time()
            kernel = loopy.add_prefetch(
                kernel,
                array,
                [across, f"j{k}_inner"],
                fetch_outer_inames=f"e{k}_outer, i{k}_outer, j{k}_outer",
                default_tag="l.auto",
            )
            seconds = time.process_time() - start
            spent += seconds
            print(seconds, flush=True)


if __name__ == "__main__":
    main()
