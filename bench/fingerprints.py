"""BirchTanimoto beside bblean: python bench/fingerprints.py FILE [MIN_SIMILARITY ...]

FILE is a .npy of packed fingerprints, or a text with one SMILES to a line, from which Morgan
fingerprints are made beside it. Each fit has a process of its own, for its peak memory.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np


def fingerprints_of(path):
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    bits = GetMorganGenerator(radius=2, fpSize=2048).GetFingerprintAsNumPy
    molecules = filter(None, map(Chem.MolFromSmiles, path.read_text().splitlines()))
    np.save(path.with_suffix(".npy"), [np.packbits(bits(molecule)) for molecule in molecules])
    return path.with_suffix(".npy")


def ours(bound):
    from birch import BirchTanimoto

    return BirchTanimoto(bound), lambda model: model.n_clusters_


def bblean(bound):
    from bblean import BitBirch

    peer = BitBirch(threshold=bound, branching_factor=254, merge_criterion="diameter")
    return peer, lambda model: len(model.get_cluster_mol_ids())


def measure(fit, path, bound):
    (model, count), X = fit(bound), np.load(path)
    start = time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - start
    return seconds, count(model), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path = path if path.suffix == ".npy" else fingerprints_of(path)
    for bound in map(float, sys.argv[2:] or (0.3, 0.65)):
        for fit in ours, bblean:
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                seconds, n_clusters, peak = pool.submit(measure, fit, path, bound).result()
            print(f"{fit.__name__}, {bound}: {seconds:.1f} s, {n_clusters:,} groups, {peak:.2f} GB")
