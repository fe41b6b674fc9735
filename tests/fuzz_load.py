"""Fuzz birch.load: python tests/fuzz_load.py [CASES [SEED]]

Random bytes would stop at the checksums, so most cases change one value and seal the file again.
Each file must raise ValueError, or give a model whose tree is valid and can go on.
"""

import contextlib
import io
import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from fixtures import ATTRIBUTES, models

import birch
from birch._io.archive import _as_bytes, _digest

MOST_FEATURES = 1000  # a forged width need not be tried with rows
MOST_CLUSTERS = 10**6
QUESTIONS = """
    score predict transform predict_subcluster predict_proba outlier_scores membership_strengths
    describe members representatives partial_fit
"""
ODD_VALUES = [
    0,
    -1,
    1,
    3,
    70,
    2**31,
    2**63,
    10**400,
    0.5,
    1e308,
    np.nan,
    None,
    True,
    "",
    "full",
    "cosine",
    "geographic",
    "tanimoto",
    [],
    {},
]


def reseal(path, arrays, version=None):
    version = version or json.loads(arrays["header"].tobytes())["version"]
    data = {name: array for name, array in arrays.items() if name not in ("header", "content")}
    digest = _digest(arrays["content"].tobytes().decode(), data)
    header = json.dumps({"format": "birch", "version": version, "sha256": digest})
    np.savez(path, **arrays | {"header": _as_bytes(header)})


def places_in(value):
    for key, item in value.items():
        yield value, key
        if isinstance(item, dict):
            yield from places_in(item)


def mutate_content(arrays, rng):
    content = json.loads(arrays["content"].tobytes())
    places = list(places_in(content))
    (parent, key), (other, other_key) = (places[i] for i in rng.integers(len(places), size=2))
    if rng.random() < 0.1:
        del parent[key]
    elif rng.random() < 0.2:
        parent[key] = json.loads(json.dumps(other[other_key]))
    else:
        parent[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return {"content": _as_bytes(json.dumps(content))}


def mutate_array(arrays, rng):
    name = rng.choice([name for name in arrays if name.startswith("array")])
    array = arrays[name].copy()
    if array.size:
        value = np.array(rng.choice([0, -1, 2, 1e9, 1e119, 1e299, 1e-320, np.inf, np.nan]))
        array.flat[rng.integers(array.size)] = value.astype(array.dtype)
    forms = [
        array,
        array,
        array[1:],
        array.T,
        array.ravel(),
        array.repeat(2, axis=0),
        array.astype("i1"),
    ]
    return {name: forms[rng.integers(len(forms))]}


def rows_for(tree, rng):
    X = rng.normal(size=(300, tree.n_features))
    return X > 0 if tree.metric == "tanimoto" else X


def exercise(model, rng):
    tree = getattr(model, "tree_", model)
    if not isinstance(tree, birch.CFTree):
        return
    tree.validate()
    if tree.n_features > MOST_FEATURES:
        return
    X = rows_for(tree, rng)
    if model is not tree:
        ask(model, X)
    tree.insert(X)
    tree.merge(tree)
    tree.condense(3).validate()
    if tree.metric != "tanimoto":
        tree.fade(0.5)
    tree.validate()
    if model is not tree:
        ask(model, X)


def ask(model, X):
    """A forged model may be nonsense, but it must fail in Python and not in the core."""
    model.n_init, model.verbose = 1, False  # a forged count could ask for years of work
    highest = 0
    with contextlib.suppress(Exception):
        highest = model.subcluster_labels_.max()
    assert not highest > MOST_CLUSTERS, "a forged label would have the answers fill the memory"
    for name in ATTRIBUTES.split():
        with contextlib.suppress(Exception):
            getattr(model, name)
    with contextlib.suppress(Exception):
        model.dbscan_clustering(1.0)
    for question in QUESTIONS.split():
        with contextlib.suppress(Exception):
            getattr(model, question)(X)


def resumable_files():
    """Each model of today's format, with rows that wait. The released files hold few such."""
    rng = np.random.default_rng(0)
    wide = birch.Birch(n_clusters=None, threshold=4.0).fit(rng.normal(size=(700, 64)))
    bits = birch.BirchTanimoto(0.3, branching_factor=4).fit(rng.random((300, 100)) < 0.3)
    crowded = birch.CFTree(
        2, memory_limit=20_000, delay_split=True, outlier_weight_ratio=0.5, half_life=900
    )
    crowded.insert(rng.normal(size=(3000, 2)))
    fitted = [model for name, model in models() if name != "unfitted"]
    for model in *fitted, wide, bits, crowded:
        tree = getattr(model, "tree_", model)
        birch.save(model, file := io.BytesIO(), resumable=True)
        yield file.getvalue()
        tree.merge(tree)  # so that the nodes have entries, and new rows wait beside them
        tree.insert(rows_for(tree, rng)[:20])
        birch.save(tree, file := io.BytesIO(), resumable=True)
        yield file.getvalue()


def saved_files():
    data = Path(__file__).parent / "data"
    yield from (path.read_bytes() for path in sorted(data.glob("*.npz")))
    for path in sorted(data.glob("*.zip")):
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist()) - {"unfitted.npz"}  # which has no array to change
            yield from (archive.read(name) for name in sorted(names) if name.endswith(".npz"))


def try_mutations(n_cases, seed, folder):
    """Return how many of the files loaded."""
    rng, path, n_loaded = np.random.default_rng(seed), folder / "case.npz", 0
    originals = [*saved_files(), *resumable_files()]
    for _ in range(n_cases):
        original = originals[rng.integers(len(originals))]
        with warnings.catch_warnings(action="ignore"):
            if rng.random() < 0.2:
                raw = np.frombuffer(original, np.uint8).copy()
                raw[rng.integers(len(raw), size=2)] = rng.integers(256, size=2)
                raw.tofile(path)
            else:
                with np.load(io.BytesIO(original)) as archive:
                    arrays = dict(archive)
                reseal(path, arrays | rng.choice([mutate_content, mutate_array])(arrays, rng))
            try:
                model = birch.load(path)
            except ValueError, MemoryError:  # a forged budget may exceed the machine
                continue
            exercise(model, rng)
            n_loaded += 1
    return n_loaded


if __name__ == "__main__":
    n_cases, seed = [*map(int, sys.argv[1:]), *[20_000, 0][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as folder:
        print(
            f"{try_mutations(n_cases, seed, Path(folder))} of {n_cases} files loaded, none did harm"
        )
