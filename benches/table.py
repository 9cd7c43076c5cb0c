"""Runs the groups of a benchmark, and prints each figure as its range over the runs."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass
class Row:
    """A figure and its baseline, from one run."""

    what: str
    figure: float
    baseline: str
    base: float
    unit: str
    goal: str = ""


def span(numbers: Iterable[float], unit: str) -> str:
    ordered = [f"{number:#.3g}".rstrip(".") for number in sorted(numbers)]
    return "–".join(dict.fromkeys(ordered[:1] + ordered[-1:])) + unit if ordered else "-"


def line(rows: tuple[Row, ...]) -> str:
    first = rows[0]
    figures = span((it.figure for it in rows), first.unit)
    bases = span((it.base for it in rows), first.unit)
    ratios = span((it.figure / it.base for it in rows if it.base), "×")
    return f"| {first.what} | {figures} | {first.baseline} | {bases} | {ratios} | {first.goal} |"


def print_table(*groups: Callable[[], list[Row]]) -> None:
    named = {group.__name__: group for group in groups}
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("groups", nargs="*", help=f"some of: {', '.join(named)}")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(named):
        parser.error(f"no such group: {', '.join(unknown)}; there are {', '.join(named)}")
    print("| what | gmcp | baseline | its figure | ratio | goal |")
    print("|---|--:|---|--:|--:|---|")
    for name in options.groups or named:
        runs = [named[name]() for _ in range(options.runs)]
        for rows in zip(*runs, strict=True):
            print(line(rows), flush=True)
