"""What the scripts in this folder share."""

import sys
import time
import tracemalloc


def timed(job, *arguments):
    """Return the job's result and its seconds."""
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start


def traced(job, *arguments):
    """Return the job's result, its seconds, and the peak of the bytes that it allocated."""
    tracemalloc.start()
    try:
        return *timed(job, *arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def race(jobs, n_rounds=3):
    """Take turns, so that noise hits all alike. Return the best times and the last results."""
    best, results = [float("inf")] * len(jobs), [None] * len(jobs)
    for _ in range(n_rounds):
        for index, job in enumerate(jobs):
            time.sleep(0.02)  # the last job's threads may still be spinning
            results[index], seconds = timed(job)
            best[index] = min(best[index], seconds)
    return best, results


def run_named(*jobs):
    """Run the functions that the command line names, or all of them."""
    by_name = {job.__name__: job for job in jobs}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
