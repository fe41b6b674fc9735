"""Follow groups that move, flag strange rows, and survive a restart. The stream is generated."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import birch


def stream(n_batches, batch_rows=500):
    """Three groups circle. A third of the way in, one vanishes and turns up elsewhere."""
    rng = np.random.default_rng(0)
    for step in range(n_batches):
        angles = 0.01 * step + np.array([0, 2.1, 4.2])
        places = 12 * np.c_[np.cos(angles), np.sin(angles)]
        if step >= n_batches // 3:
            places[0] = 0
        X = places[rng.integers(3, size=batch_rows)] + rng.standard_normal((batch_rows, 2))
        X[0] = rng.uniform(-18, 18, 2)  # one stray row in each batch
        yield X


def main(n_batches=150, path="monitor.png"):
    model, tracks, flagged = birch.Birch(n_clusters=3, half_life=1000), {}, []
    for step, X in enumerate(stream(n_batches)):
        if step:
            flagged.append(X[model.outlier_scores(X) > 3.5])  # before the model has seen them
        model.partial_fit(X)
        for identity, centre in zip(
            model.cluster_ids_.tolist(), model.cluster_centers_, strict=True
        ):
            if identity not in tracks:
                print(f"batch {step}: cluster {identity} is born at {centre.round(1)}")
            tracks.setdefault(identity, []).append(centre)
        if step == n_batches // 2:
            with tempfile.TemporaryDirectory() as folder:
                birch.save(model, Path(folder) / "monitor.npz")
                model = birch.load(Path(folder) / "monitor.npz")
    print(model.describe(X))

    figure, (paths, alarms) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    for identity, track in tracks.items():
        state = "" if identity in model.cluster_ids_ else ", gone"
        paths.plot(*np.transpose(track), ".-", markersize=3, label=f"id {identity}{state}")
    paths.scatter(*X.T, s=3, color="0.7", linewidths=0, zorder=0, label="the last batch")
    paths.set(title="The centres, batch by batch", aspect=1, xlim=(-17, 27))
    paths.legend(loc="upper right")
    alarms.bar(np.arange(1, n_batches), [len(rows) for rows in flagged], width=1, log=True)
    alarms.set(title="Rows flagged as strange", xlabel="batch", ylim=(0.5, None))
    figure.savefig(path)
    print(f"wrote {path}")
    return sorted(tracks), model.cluster_ids_


if __name__ == "__main__":
    main()
