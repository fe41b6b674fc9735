"""Race birch against its peers, and write the table and the plot of docs/performance.md.

python bench/compare.py [WORKLOAD ...]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from benchmarks.libraries import CLUSTERERS, TREES
from benchmarks.measures import sse
from benchmarks.workloads import WORKLOADS, load
from scripting import race

PEER_FITS = [name for name in CLUSTERERS if name.startswith("betula-cluster")]
PLOT = Path(__file__).parents[1] / "docs/images/performance.png"


def measure(workload):
    X, k = load(workload)
    [read_time], _ = race([X.max])
    tree_times, trees = race([prepare(X) for prepare, _ in TREES.values()])
    spreads = [spread(tree) for (_, spread), tree in zip(TREES.values(), trees, strict=True)]
    fit_times, labels = race([CLUSTERERS[name](X, k) for name in ("birch Birch", *PEER_FITS)])
    errors = [sse(X, found) for found in labels]
    return {
        "Tree, ms": tree_times[0] * 1e3,
        "Tree ratio": min(tree_times[1:]) / tree_times[0],
        "Fit, ms": fit_times[0] * 1e3,
        "Fit ratio": min(fit_times[1:]) / fit_times[0],
        "Summary": spreads[0] / min(spreads[1:]) if min(spreads[1:]) else 1.0,
        "SSE": errors[0] / min(errors[1:]),
        "Tree over read": tree_times[0] / read_time,
    }


def plot(rows):
    figure, ax = plt.subplots(figsize=(7, 5), layout="constrained")
    places = np.arange(len(rows))
    for shift, column in (-0.2, "Tree ratio"), (0.2, "Fit ratio"):
        bars = ax.barh(places + shift, [row[column] for row in rows.values()], 0.4, label=column)
        ax.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_yticks(places, rows)
    ax.invert_yaxis()
    ax.margins(x=0.1)  # room for the longest bar's label
    ax.set(xlabel="times as fast as the fastest peer", ylabel="rows-features-clusters")
    ax.legend()
    figure.savefig(PLOT)


if __name__ == "__main__":
    rows = {}
    for workload in sys.argv[1:] or WORKLOADS:
        row = rows[workload] = measure(workload)
        if len(rows) == 1:
            print(f"| Workload | {' | '.join(row)} |\n{'|---' * (len(row) + 1)}|")
        cells = (
            f"{value:.{2 if name in ('Summary', 'SSE') else 1}f}" for name, value in row.items()
        )
        print(f"| {workload} | {' | '.join(cells)} |", flush=True)
    if not sys.argv[1:]:
        plot(rows)
