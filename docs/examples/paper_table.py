"""Repeat the BIRCH paper's experiment on DS1 to DS3, with the paper's settings."""

import numpy as np

import birch

PAPER_SETTINGS = {
    "memory_limit": 80 * 1024,
    "page_size": 1024,
    "distance": "intercluster",
    "absorption": "diameter",
    "delay_split": True,
    "outlier_weight_ratio": 0.25,
    "condense_to": 1000,
    "refine_passes": 1,
}
# D of the true clusters, of BIRCH on shuffled rows and on ordered ones (Zhang et al., 1997).
PUBLISHED = {"ds1": (2.00, 1.87, 1.87), "ds2": (2.00, 1.99, 1.99), "ds3": (4.18, 3.95, 3.99)}


def weighted_diameter(X, labels):
    """The paper's D: the root mean squared distance between two rows of the same cluster."""
    clusters = birch.ClusterFeatures.from_points(X).grouped(labels)
    pairs = clusters.weights * (clusters.weights - 1)
    return np.sqrt(np.average(clusters.diameters**2, weights=pairs))


def main(n_clusters=100, seed=0):
    print("| Set | True clusters | Shuffled | Ordered | Published: true, shuffled, ordered |")
    print("|---|---|---|---|---|")
    table = {}
    for name, published in PUBLISHED.items():
        found = []
        for ordered in (False, True):
            make = getattr(birch.datasets, name)
            X, y, _ = make(n_clusters=n_clusters, ordered=ordered, random_state=seed)
            labels = birch.Birch(n_clusters=n_clusters, **PAPER_SETTINGS).fit_predict(X)
            found.append(weighted_diameter(X, labels))
        table[name] = (weighted_diameter(X, y), *found)
        ours = " | ".join(f"{value:.3f}" for value in table[name])
        print(f"| {name.upper()} | {ours} | {', '.join(f'{value:.2f}' for value in published)} |")
    return table


if __name__ == "__main__":
    main()
