"""How the work grows with very many clusters: python bench/many_clusters.py [JOB ...]

The rows are generated unit vectors of 256 features in float32: a topic for each 1,000 rows, an item
within its topic for each 4, and each row a near copy of its item. The codebook needs superkmeans.
"""

import numpy as np
from benchmarks.libraries import near_copies
from benchmarks.measures import sse
from benchmarks.peers import superkmeans
from benchmarks.workloads import embeddings
from scripting import run_named, timed, traced

import birch


def grouping():
    seconds = []
    for n_rows in 100_000, 1_000_000:
        X, y = embeddings(n_rows)
        labels, elapsed, peak = traced(near_copies().fit_predict, X)
        seconds.append(elapsed)
        whole = np.mean(np.ptp(labels[np.argsort(y)].reshape(-1, 4), axis=1) == 0)
        print(
            f"grouping {n_rows:,} rows: {elapsed:.1f} s, {labels.max() + 1:,} groups, {whole:.2%} "
            f"of the items whole, {peak / X.nbytes:.1f} times the input's memory"
        )
    print(f"ten times the rows take {seconds[1] / seconds[0]:.0f} times as long")


def batches():
    X = embeddings(105_000, rows_per_item=1)[0]
    model, whole = timed(near_copies().fit, X[:100_000])
    seconds = [timed(model.partial_fit, rows)[1] for rows in np.split(X[100_000:], 50)]
    print(
        f"a batch of 100 rows with labels, on {model.n_clusters_:,} entries: "
        f"{np.mean(seconds) * 1e3:.0f} ms, or {np.mean(seconds) / whole:.2%} of the whole fit"
    )


def codebook(n_rows=1_000_000, k=16_384):
    X = embeddings(n_rows)[0]
    ours, our_time = timed(birch.BirchKMeans(k, random_state=0).fit_predict, X)
    theirs, their_time = timed(superkmeans(k, X.shape[1]), X)
    print(
        f"codebook of {k:,} on {n_rows:,} rows: {our_time:.0f} s, {their_time / our_time:.1f} "
        f"times as fast as SuperKMeans' flat mode, at "
        f"{sse(X, ours) / sse(X, theirs):.3f} of its SSE"
    )


if __name__ == "__main__":
    run_named(grouping, batches, codebook)
