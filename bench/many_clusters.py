"""How the work grows with very many clusters: python bench/many_clusters.py [JOB ...]

The rows are generated unit vectors of 256 features in float32: a topic for each 1,000 rows, an item
within its topic for each 4, and each row a near copy of its item. The codebook needs superkmeans.
"""

import sys
import time
import tracemalloc

import numpy as np
from benchmarks.workloads import embeddings

import birch

WIDTH, PART = 256, 50_000


def timed(job):
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def near_copies():
    return birch.Birch(n_clusters=None, metric="cosine", threshold=0.1)


def grouping():
    seconds = []
    near_copies()  # imports scikit-learn, which is slow while memory is traced
    for n_rows in 100_000, 1_000_000:
        X, y = embeddings(n_rows)
        tracemalloc.start()
        labels, elapsed = timed(lambda X=X: near_copies().fit_predict(X))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds.append(elapsed)
        whole = np.mean(np.ptp(labels[np.argsort(y)].reshape(-1, 4), axis=1) == 0)
        print(
            f"grouping {n_rows:,} rows: {elapsed:.1f} s, {labels.max() + 1:,} groups, {whole:.2%} "
            f"of the items whole, {peak / X.nbytes:.1f} times the input's memory"
        )
    print(f"ten times the rows take {seconds[1] / seconds[0]:.0f} times as long")


def batches():
    X = embeddings(105_000, rows_per_item=1)[0]
    model, whole = timed(lambda: near_copies().fit(X[:100_000]))
    seconds = [
        timed(lambda rows=rows: model.partial_fit(rows))[1] for rows in np.split(X[100_000:], 50)
    ]
    print(
        f"a batch of 100 rows with labels, on {model.n_clusters_:,} entries: "
        f"{np.mean(seconds) * 1e3:.0f} ms, or {np.mean(seconds) / whole:.2%} of the whole fit"
    )


def codebook(n_rows=1_000_000, k=16_384):
    from superkmeans import SuperKMeans

    def peer():
        model = SuperKMeans(k, WIDTH, hierarchical=False)
        return model.assign(X, model.train(X)).astype(np.intp)

    def sse(labels):
        parts = [
            birch.ClusterFeatures.from_points(X[start : start + PART]).grouped(
                labels[start : start + PART]
            )
            for start in range(0, n_rows, PART)
        ]
        numbers = np.concatenate([np.arange(len(part)) for part in parts])
        return birch.ClusterFeatures.concatenate(parts).grouped(numbers).sse.sum()

    X = embeddings(n_rows)[0]
    ours, our_time = timed(lambda: birch.BirchKMeans(k, random_state=0).fit_predict(X))
    theirs, their_time = timed(peer)
    print(
        f"codebook of {k:,} on {n_rows:,} rows: {our_time:.0f} s, {their_time / our_time:.1f} "
        f"times as fast as SuperKMeans' flat mode, at {sse(ours) / sse(theirs):.3f} of its SSE"
    )


JOBS = {"grouping": grouping, "batches": batches, "codebook": codebook}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
