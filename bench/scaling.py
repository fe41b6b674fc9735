"""Time each job on 1, 2, 4 ... threads, up to the machine's cores: scaling.py [JOB ...]"""

import os
import sys
from functools import partial

from benchmarks import workloads
from scripting import race

import birch


def counted(name, estimator=birch.Birch):
    X, k = workloads.load(name)
    return X, partial(estimator, n_clusters=k)


def mixture():
    X, k = workloads.load("1M-16-50")
    return X, partial(birch.BirchGaussianMixture, k, covariance_type="diag", random_state=0)


def near_copies():
    options = {"n_clusters": None, "metric": "cosine", "threshold": 0.1}
    return workloads.embeddings(50_000)[0], partial(birch.Birch, **options)


JOBS = {name: partial(counted, name) for name in workloads.WORKLOADS} | {
    "mixture": mixture,
    "codebook": lambda: (
        workloads.embeddings(100_000)[0],
        partial(birch.BirchKMeans, 1024, random_state=0),
    ),
    "near copies": near_copies,
    "density": lambda: (workloads.shapes(250_000)[0], partial(birch.BirchHDBSCAN, 500)),
    "fingerprints": lambda: (workloads.fingerprints(50_000), birch.BirchTanimoto),
}

if __name__ == "__main__":
    counts = [2**power for power in range(os.cpu_count().bit_length())]
    print(f"| Job | 1 thread, ms | {' | '.join(map(str, counts[1:]))} |")
    print(f"{'|---' * (len(counts) + 1)}|")
    for name in sys.argv[1:] or JOBS:
        X, make = JOBS[name]()
        times, _ = race([partial(make(n_threads=count).fit_predict, X) for count in counts])
        gains = " | ".join(f"{times[0] / seconds:.1f}" for seconds in times[1:])
        print(f"| {name} | {times[0] * 1e3:.1f} | {gains} |", flush=True)
