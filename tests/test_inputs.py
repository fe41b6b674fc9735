"""Data as users hold it gives the result of a clean array, or a message that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from helpers import centres, estimator, fingerprint, separated, tree_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari

import birch
from birch._input.rows import Rows

CLEAN = np.random.default_rng(0).integers(0, 100, (500, 3)).astype(np.float64)
COLUMNS = dict(zip("abc", CLEAN.T.copy(), strict=True))


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "fortran": np.asfortranarray(CLEAN),
    "strided": np.repeat(np.repeat(CLEAN, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": CLEAN[::-1].copy()[::-1],
    "read-only and unaligned": unaligned(CLEAN),
    **{code: CLEAN.astype(code) for code in (">f8", ">f4", "f2", "u1", "i8", ">i4", "g", "O")},
    "list": CLEAN.tolist(),
    "decimals": [[Decimal(value) for value in row] for row in CLEAN],
    "masked": np.ma.masked_array(CLEAN, mask=False),
    "csr": scipy.sparse.csr_array(CLEAN),
    "coo": scipy.sparse.coo_matrix(CLEAN.astype(int)),
    "pandas": pd.DataFrame(COLUMNS, index=np.arange(500)[::-1]),
    "pandas mixed": pd.DataFrame(COLUMNS).astype({"a": "uint8", "b": "float32", "c": object}),
    "pandas nullable": pd.DataFrame(COLUMNS).astype({"a": "Int64", "b": "Float32", "c": "UInt8"}),
    "pandas arrow": pd.DataFrame(COLUMNS).astype("double[pyarrow]"),
    "pandas sparse": pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame(COLUMNS).cast({"a": pl.Int32, "b": pl.Float32}),
    "arrow": pa.table(COLUMNS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(name, form):
    if "Mixture" in name and scipy.sparse.issparse(FORMS[form]):
        with pytest.raises(TypeError, match="Sparse"):
            estimator(name, 4).fit(FORMS[form])
        return
    expected, model = estimator(name, 4).fit(CLEAN), estimator(name, 4).fit(FORMS[form])
    assert fingerprint(model.tree_) == fingerprint(expected.tree_)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(FORMS[form]), expected.labels_)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_can_be_read_in_chunks(form):
    assert_array_equal(np.vstack([chunk.X for chunk in Rows(FORMS[form]).chunks(64)]), CLEAN)


@pytest.mark.parametrize(
    "wrap", [np.asarray, pd.DataFrame, pl.DataFrame, lambda X: pd.DataFrame(X, dtype="boolean")]
)
def test_booleans(wrap):
    assert fingerprint(tree_of(wrap(CLEAN > 50))) == fingerprint(tree_of((CLEAN > 50) * 1.0))


@pytest.mark.parametrize(
    "weights",
    [
        [2] * 500,
        2,
        np.full(1000, 2, ">i2")[::2],
        pd.Series([2] * 500, dtype="Int64"),
        pl.Series([2] * 500),
    ],
    ids=lambda weights: type(weights).__module__,
)
def test_every_form_of_weights(weights):
    assert fingerprint(tree_of(CLEAN, weights)) == fingerprint(tree_of(CLEAN, np.full(500, 2.0)))


DAY = datetime.date(2020, 1, 1)
MISSING = "missing value at row 1, column 1"
REFUSED = {
    "nan": ([[0, 0], [0, np.nan]], MISSING),
    "none": ([[0, 0], [0, None]], MISSING),
    "masked": (np.ma.masked_equal([[0, 0], [0, 9]], 9), MISSING),
    "sparse nan": (scipy.sparse.csr_array([[0, 0], [0, np.nan]]), MISSING),
    "pandas na": (pd.DataFrame({"a": [0, 0], "b": pd.array([0, None], dtype="Int64")}), MISSING),
    "polars null": (pl.DataFrame({"a": [0, 0], "b": [0, None]}), MISSING),
    "arrow null": (pa.table({"a": [0, 0], "b": [0, None]}), MISSING),
    "infinity": (np.float32([[0, 0], [0, -np.inf]]), "infinity at row 1, column 1"),
    "huge": ([[0, 0], [1e200, 0]], r"1e\+200 at row 1, column 0; the limit is ±1e\+120"),
    "tiny": (CLEAN * 1e-200, "below 1e-120"),
    "complex": (CLEAN * 1j, "Complex"),
    "text": ([["1", "2"]], "text"),
    "dates": (np.zeros((2, 2), "M8[s]"), "times"),
    "pandas text": (pd.DataFrame({"a": [1], "zip": ["01234"]}), "'zip'"),
    "pandas objects": (pd.DataFrame({"zip": ["01234"], "a": [1]}, dtype=object), "'zip'"),
    "pandas categories": (pd.DataFrame({"a": [1], "kind": pd.Categorical(["x"])}), "'kind'"),
    "pandas dates": (pd.DataFrame({"a": [1], "when": pd.to_datetime([DAY])}), "'when'"),
    "pandas zoned": (pd.DataFrame({"a": [1], "when": pd.to_datetime([DAY], utc=True)}), "'when'"),
    "polars dates": (pl.DataFrame({"a": [1], "when": [DAY]}), "'when'"),
    "polars text": (pl.DataFrame({"a": [1], "zip": ["01234"]}), "'zip'"),
    "arrow text": (pa.table({"a": [1], "zip": ["01234"]}), "'zip'"),
    "arrow dates": (pa.table({"a": [1], "when": [DAY]}), "'when'"),
    "a path": ("rows.csv", "not an array"),
    "a stream": (iter([CLEAN]), "fit_batches"),
    "three dimensions": (np.zeros((2, 2, 2)), "2D"),
    "too wide": (scipy.sparse.csr_array((2, 2**21)), "1,048,576"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_the_cause_is_named(name, case):
    X, message = REFUSED[case]
    if "Mixture" in name and scipy.sparse.issparse(X):
        X = X.toarray()
    with pytest.raises(ValueError, match=message):
        estimator(name, 1).fit(X)


@pytest.mark.parametrize("n_before", [0, 1000])
def test_a_late_bad_row_leaves_the_tree_unchanged(n_before, rng):
    X, tree = rng.random((400_000, 2)), birch.CFTree(2)
    if n_before:
        tree.insert(X[:n_before])
    before = fingerprint(tree)
    X[-1, 0] = np.inf
    with pytest.raises(ValueError, match="row 399999, column 0"):
        tree.insert(X)
    assert fingerprint(tree) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ordered", [False, True])
def test_sentinels_do_not_blur_the_ordinary_rows(name, rng, dtype, ordered):
    X, y = separated(60_000, 3, 4)
    is_sentinel = np.arange(len(X)) < 600 if ordered else rng.random(len(X)) < 0.01
    X[is_sentinel, 1], y[is_sentinel] = 1e38, 4
    X[is_sentinel, ::2] = rng.normal(size=(is_sentinel.sum(), 2))
    assert ari(y, estimator(name, 5).fit_predict(X.astype(dtype))) == 1


def test_constant_and_duplicate_columns(name):
    X, y = separated(20_000, 2, 4)
    X = np.column_stack([np.full(len(X), 1e30), X, X])
    assert ari(y, estimator(name, 4).fit_predict(X)) == 1


@pytest.mark.parametrize("scale", [1e-40, 1 / 20_000, 1e25])
def test_the_scale_of_the_weights_does_not_matter(name, scale):
    X, y = separated(20_000, 2, 4)
    model = estimator(name, 4).fit(X, sample_weight=np.full(len(X), scale))
    assert ari(y, model.labels_) == 1
    assert model.tree_.n_subclusters > 1000


@pytest.mark.parametrize("light", [0, 5e-324, 1e-300, 1e-30])
def test_rows_of_next_to_no_weight_move_no_centre(name, rng, light):
    X = separated(20_000, 2, 4)[0]
    is_light = rng.random(len(X)) < 0.3
    expected = estimator(name, 4).fit(X[~is_light])
    X[is_light] = rng.uniform(-500, 500, (is_light.sum(), 2))
    model = estimator(name, 4).fit(X, sample_weight=np.where(is_light, light, 1))
    assert_allclose(np.sort(centres(model), axis=0), np.sort(centres(expected), axis=0))


@pytest.mark.parametrize(
    ("weight", "message"),
    [(0, "zero"), (1e-200, "limit"), (1e40, r"1e\+30"), (np.nan, "nan at row 0")],
)
def test_weights_past_the_limits(name, weight, message):
    with pytest.raises(ValueError, match=message):
        estimator(name, 2).fit(CLEAN, sample_weight=np.full(500, weight))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_feature_names_are_kept_and_checked(name, frame):
    model = estimator(name, 2).fit(frame(COLUMNS))
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame(dict(reversed(COLUMNS.items()))))


def test_sparse_rows_whose_means_would_not_fit_are_refused_at_once():
    hashed = scipy.sparse.eye(5000, 2**20, format="csr")
    with pytest.raises(ValueError, match="8 GiB"):
        birch.Birch().fit(hashed)
