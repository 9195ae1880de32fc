"""Runs the benchmarks, and prints each figure with its ratio, its memory and its growth."""

import argparse
import compileall
import importlib
import multiprocessing
import pkgutil
import platform
import random
from pathlib import Path

from benchmarks.harness import ROOT, Row


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.3g}"


def describe(row: Row, smaller: Row | None) -> str:
    size = f"{row.size:,}" if row.size else ""
    line = f"{row.name:<52}{size:>10}{figure(row.ours):>12} {row.unit:<9}"
    if row.theirs is not None:
        ratio = f"{row.theirs / row.ours:.2f}x" if row.ours > 0 else "-"
        line += f"{ratio:>9}  ({row.against}: {figure(row.theirs)})"
    if row.memory_mb is not None:
        line += f"  {row.memory_mb:,.0f} MB"
    if smaller and smaller.size and smaller.ours and row.size and row.size > smaller.size:
        line += f"  grows {row.ours / smaller.ours:.1f}x for {row.size / smaller.size:,.0f}x the input"
    return line.rstrip()


def run(area: str, seed: int, full: bool) -> None:
    first: dict[tuple[str, str], Row] = {}
    for row in importlib.import_module(f"benchmarks.areas.{area}").rows(seed, full):
        print(" ", describe(row, first.get((row.name, row.unit))), flush=True)
        first.setdefault((row.name, row.unit), row)


def main() -> None:
    areas = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "areas")])]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"default: all of {', '.join(areas)}")
    parser.add_argument("--full", action="store_true", help="add the runs that take minutes each")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a fresh one")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"no such area: {', '.join(sorted(unknown))}")
    print(f"Python {platform.python_version()}, seed {options.seed}. A ratio above 1 is in ldai's favour.")
    # pip compiles the peers when it installs them, and leaves a checkout as it is.
    compileall.compile_dir(ROOT / "ldai", quiet=1)
    failed = []
    for area in options.areas or areas:
        print(f"\n{area}", flush=True)
        # In a process of its own, no area meets the threads or the heap of another.
        process = multiprocessing.get_context("fork").Process(target=run, args=(area, options.seed, options.full))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(area)
    if failed:
        parser.exit(1, f"Failed: {', '.join(failed)}\n")


main()
