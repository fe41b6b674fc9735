"""Draw a model in each of birch.plot's ways."""

import matplotlib.pyplot as plt

import birch


def main(size=1000, path="pictures.png"):
    X = birch.datasets.make_clusters(
        "random", 12, size=size, radius=(0.3, 0.9), noise=0.01, random_state=5
    ).X
    model = birch.Birch(n_clusters=12, max_subclusters=300, branching_factor=10).fit(X)

    figure, axes = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
    plots = birch.plot.subclusters, birch.plot.clusters, birch.plot.dendrogram, birch.plot.nodes
    for plot, ax in zip(plots, axes.flat, strict=True):
        plot(model, ax=ax).set_title(f"birch.plot.{plot.__name__}")
    figure.savefig(path)
    return model


if __name__ == "__main__":
    main()
