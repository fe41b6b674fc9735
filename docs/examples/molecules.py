"""Cluster molecules by their fingerprints, and pick a diverse subset.

Needs `pip install rdkit`, which comes with 4,999 compounds of the National Cancer Institute.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from rdkit import Chem, RDConfig, rdBase
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

import birch


def read_molecules(n_molecules):
    lines = Path(RDConfig.RDDataDir, "NCI", "first_5K.smi").read_text().splitlines()[:n_molecules]
    with rdBase.BlockLogs():  # a few are not valid, and are left out
        molecules = [Chem.MolFromSmiles(line.split()[0]) for line in lines]
    return [molecule for molecule in molecules if molecule is not None]


def main(n_molecules=None, min_similarity=0.3, path="molecules.png"):
    molecules, morgan = read_molecules(n_molecules), GetMorganGenerator(radius=2, fpSize=2048)
    X = np.array([np.packbits(morgan.GetFingerprintAsNumPy(molecule)) for molecule in molecules])

    model = birch.BirchTanimoto(min_similarity).fit(X)
    subset = np.unique(model.representatives(X))
    print(f"{len(X):,} molecules make {model.n_clusters_:,} clusters; the largest are like")
    typical = model.representatives(X, n=3)
    for cluster in np.argsort(-model.cluster_sizes_)[:4]:
        names = " ".join(Chem.MolToSmiles(molecules[row]) for row in typical[cluster])
        print(f"  {model.cluster_sizes_[cluster]:4} molecules: {names}")

    bounds = np.arange(0.15, 0.81, 0.05)
    sizes = [birch.BirchTanimoto(bound).fit(X).cluster_sizes_ for bound in bounds]
    figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
    ax.plot(bounds, [len(each) / len(X) for each in sizes], "o-", label="clusters")
    ax.plot(bounds, [np.sum(each == 1) / len(X) for each in sizes], "o-", label="molecules alone")
    ax.plot(bounds, [each.max() / len(X) for each in sizes], "o-", label="the largest cluster")
    ax.set(xlabel="min_similarity", ylabel=f"share of the {len(X):,} molecules", ylim=(0, 1))
    ax.legend()
    figure.savefig(path)
    print(f"wrote {path}")
    return subset


if __name__ == "__main__":
    main()
