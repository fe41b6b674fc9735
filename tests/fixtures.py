"""Write the files and pickles that every later release must open: python tests/fixtures.py

Run it with the release whose format is new.
"""

import io
import json
import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import birch

DATA = Path(__file__).parent / "data"
PROBE = pd.DataFrame({"east": [0, 8, 16, 40], "north": [0, 8, 15, 40]}, dtype=np.float32)
ATTRIBUTES = """
    n_features_in_ feature_names_in_ labels_ cluster_centers_ clusters_ n_clusters_ inertia_ n_iter_
    subclusters_ subcluster_centers_ subcluster_labels_ linkage_matrix_ linkage_features_ weights_
    means_ covariances_ precisions_ precisions_cholesky_ converged_ lower_bound_ lower_bounds_
"""


def models():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(120, 2)) + 8 * rng.integers(3, size=(120, 1))
    frame, small = (
        pd.DataFrame(rows, columns=PROBE.columns, dtype=np.float32),
        {"max_subclusters": 24},
    )
    seeded = small | {"random_state": np.random.RandomState(1)}
    yield "unfitted", birch.BirchKMeans(5, max_iter=7)
    yield "birch", birch.Birch(outlier_radius_factor=3.0, **small).fit(frame)
    yield "cut", birch.Birch(refine_passes=0, outlier_weight_ratio=0.25, **small).fit(frame)
    yield "subclusters", birch.Birch(n_clusters=None, threshold=2.0).fit(frame)
    yield "kmeans", birch.BirchKMeans(3, refine_passes=2, **seeded).fit(frame)
    yield "mixture", birch.BirchGaussianMixture(3, **seeded).fit(frame)
    yield "places", birch.Birch(n_clusters=None, metric="geographic", threshold=200).fit(frame)
    yield "directions", birch.BirchKMeans(2, metric="cosine", **seeded).fit(frame)
    yield "density", birch.BirchHDBSCAN(10, **small).fit(frame)
    yield "bits", birch.BirchTanimoto(0.6, n_clusters=2).fit(frame > 9)
    yield "fading", birch.Birch(half_life=50, **small).fit(frame).partial_fit(frame)
    many = pd.concat([frame] * 20)  # enough for a clustering to be held
    yield "held cut", birch.Birch(linkage="single", **small).fit(many).partial_fit(frame)
    yield "held density", birch.BirchHDBSCAN(200, **small).fit(many).partial_fit(frame)
    yield "held bits", birch.BirchTanimoto(0.6, n_clusters=2).fit(many > 9).partial_fit(frame > 9)
    yield "waiting", birch.Birch(compute_labels=False, **small).fit(frame).partial_fit(frame[::-1])


def plain(value):
    if isinstance(value, birch.ClusterFeatures):
        value = np.column_stack([value.weights, value.sse, value.means])
    if isinstance(value, birch.BitFeatures):
        value = np.column_stack([value.weights, value.similarities, value.centroids])
    return np.asarray(value).tolist()


def observed(model):
    """Return what a user can see of a model, as JSON."""
    seen = {name: getattr(model, name, None) for name in ATTRIBUTES.split()}
    if hasattr(model, "tree_"):
        probe = PROBE[1:] if model.tree_.metric == "cosine" else PROBE  # 0 has no direction
        probe = probe > 9 if model.tree_.metric == "tanimoto" else probe
        seen |= {"predict": model.predict(probe), "n_samples": model.tree_.n_samples}
    return {name: plain(value) for name, value in seen.items() if value is not None}


def main():
    members, records = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models():
            birch.save(model, Path(folder) / name)
            members[f"{name}.npz"] = (Path(folder) / name).read_bytes()
            members[f"{name}.pickle"] = pickle.dumps(model)
            records[name] = observed(model)
    members["nodes.pickle"] = pickle.dumps(model.tree_.levels())
    with np.load(io.BytesIO(members["birch.npz"])) as archive:
        version = json.loads(archive["header"].tobytes())["version"]
    with zipfile.ZipFile(
        DATA / f"format-{version}-estimators.zip", "x", zipfile.ZIP_DEFLATED
    ) as out:
        for name, content in (members | {"records.json": json.dumps(records)}).items():
            out.writestr(name, content)


if __name__ == "__main__":
    main()
