"""BirchTanimoto beside bblean: python bench/fingerprints.py FILE [MIN_SIMILARITY ...]

FILE is a .npy of packed fingerprints, or a text with one SMILES to a line, from which Morgan
fingerprints are made beside it. Each fit has a process of its own, for its peak memory.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from benchmarks.peers import FINGERPRINTS
from scripting import timed


def fingerprints_of(path):
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    bits = GetMorganGenerator(radius=2, fpSize=2048).GetFingerprintAsNumPy
    molecules = filter(None, map(Chem.MolFromSmiles, path.read_text().splitlines()))
    np.save(path.with_suffix(".npy"), [np.packbits(bits(molecule)) for molecule in molecules])
    return path.with_suffix(".npy")


def measure(library, path, bound):
    make, count = FINGERPRINTS[library](bound)
    model, seconds = timed(make().fit, np.load(path))
    return seconds, count(model), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path = path if path.suffix == ".npy" else fingerprints_of(path)
    for bound in map(float, sys.argv[2:] or (0.3, 0.65)):
        for library in FINGERPRINTS:
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                seconds, n_clusters, peak = pool.submit(measure, library, path, bound).result()
            print(f"{library}, {bound}: {seconds:.1f} s, {n_clusters:,} groups, {peak:.2f} GB")
