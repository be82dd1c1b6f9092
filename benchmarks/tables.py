"""Markdown tables, in which the benchmarks print their results."""

from collections.abc import Iterable, Sequence

import numpy as np


def format_mean_std(values: Sequence[float]) -> str:
    """Return the mean of `values`, followed by their standard deviation if there are several."""
    mean = f"{np.mean(values):.1f}"
    return f"{mean} ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else mean


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `title` and a table with the columns `header`, flushing each of `rows` in turn."""
    print(f"\n{title}\n")
    print("| " + " | ".join(header) + " |")
    print("|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
