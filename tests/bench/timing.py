"""Rates and tables."""

import os
import time

CORES = len(os.sched_getaffinity(0))


def batch_rate(batches, batch_size, seconds, group=1):
    """Images a second, after a warm-up. Batches made side by side are counted as a `group`."""
    for _ in range(group):
        next(batches)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for _ in range(group):
            next(batches)
        count += group
    return count * batch_size / elapsed


def number(value):
    """Three significant figures."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def times(ratio):
    return f"{ratio:.2f}×" if ratio < 2 else f"{ratio:.1f}×"


def print_table(title, columns, rows):
    """Prints rows as they come, in Markdown."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
