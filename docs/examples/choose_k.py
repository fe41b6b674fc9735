"""Scan the rows once, then choose the number of components by BIC from the tree alone."""

import matplotlib.pyplot as plt
import numpy as np

import birch


def batches(n_batches, rng):
    """Six tilted Gaussians, 100,000 rows at a time."""
    centres = np.array([[0, 0], [9, 1], [4, 8], [-6, 7], [13, 10], [-7, -3]])
    tilts = rng.normal(0, 0.4, (6, 2, 2)) + np.eye(2)
    for _ in range(n_batches):
        y = rng.integers(6, size=100_000)
        yield centres[y] + np.einsum("nij,nj->ni", tilts[y], rng.standard_normal((len(y), 2)))


def main(n_batches=10, path="choose_k.png"):
    tree = birch.CFTree(2, covariance="full")
    for batch in batches(n_batches, np.random.default_rng(0)):
        tree.insert(batch)

    ks = range(2, 11)
    models = [birch.BirchGaussianMixture(k, random_state=0).fit_tree(tree) for k in ks]
    bics = [model.bic() for model in models]
    best = models[np.argmin(bics)]
    print(f"{tree}\nBIC chooses {best.n_components} components")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    left.plot(ks, bics, "o-")
    left.set(xlabel="components", ylabel="BIC, from the summary")
    means = best.subclusters_.means
    right.plot(means[:, 0], means[:, 1], ".", color="0.7", markersize=2, zorder=0)
    birch.plot.ellipses(best, ax=right).set_title("The best mixture, over the subclusters")
    figure.savefig(path)
    return best


if __name__ == "__main__":
    main()
