"""Build the embedding examples and a probe against the installed package, and run them."""

import importlib
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import DISTANCES, ROOT, blobs, each_failure, families, fingerprint, held, run, tree_of
from numpy.testing import assert_allclose, assert_array_equal

import birch
from birch._core.base.runtime import fail_allocation

EXAMPLES = ROOT / "docs/examples"
OK, NO_MEMORY, BAD_OPTION, BAD_VALUE, BAD_WEIGHT, MISMATCH, BAD_ARGUMENT = range(7)
X = blobs(50_000, 3, 8)[0]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def build(source, module):
        folder = tmp_path_factory.mktemp(module)
        shutil.copytree(source, folder / "source")
        pip = "-m pip install --no-build-isolation --no-deps --no-index --target site ./source"
        # ccache, which meson uses if it finds it, misses a header that now comes first in the path.
        run(sys.executable, *pip.split(), cwd=folder, CCACHE_DISABLE="1")
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(folder / "site")
            return importlib.import_module(module)

    return build


@pytest.fixture(scope="module", params=["installed", "0.1.0"])
def probe(request, build, tmp_path_factory):
    """The probe, built against today's two headers and against those of each release."""
    source = shutil.copytree(ROOT / "tests/capi", tmp_path_factory.mktemp("probe") / "source")
    if request.param != "installed":  # files beside the source come first in both search paths
        shutil.copy(source / request.param / "birch.h", source)
        shutil.copy(source / request.param / "capi.pxd", source / "released.pxd")
        code = (source / "probe.pyx").read_text().replace("birch.capi", "released")
        (source / "probe.pyx").write_text(code.partition("# Since version 2")[0])
    sys.modules.pop("probe", None)
    return build(source, "probe")


since_version_2 = pytest.mark.usefixtures("version_2")


@pytest.fixture
def version_2(probe):
    if not hasattr(probe, "fade"):
        pytest.skip("not in this version of the table")


def test_the_cython_example(build):
    example = build(EXAMPLES / "cython_extension", "birch_cython_example")
    tree, expected = example.summarise(X), tree_of(X)
    assert fingerprint(tree) == fingerprint(expected)
    example.add_row(tree, X[0], 2.5)
    expected.insert(X[:1], [2.5])
    assert fingerprint(tree) == fingerprint(expected)
    with pytest.raises(ValueError, match="NaN"):
        example.summarise(X * np.nan)


def test_the_c_example_in_several_threads(build):
    example = build(EXAMPLES / "c_extension", "birch_c_example")
    parts = [X[start:] for start in range(6)]
    with ThreadPoolExecutor(3) as pool:
        for tree, part in zip(pool.map(example.summarise, parts), parts, strict=True):
            assert fingerprint(tree) == fingerprint(tree_of(part))


def test_the_c_program(tmp_path):
    library = sysconfig.get_config_var("LIBDIR")
    shared = f"libpython{sysconfig.get_config_var('LDVERSION')}.[sd][oy]*"  # .so or .dylib
    if not any(Path(library).glob(shared)):
        pytest.skip("this Python has no shared library to embed")
    (tmp_path / "native.ini").write_text(f"[binaries]\npython = '{sys.executable}'\n")
    run("meson", "setup", "--native-file=native.ini", "build", EXAMPLES / "c_program", cwd=tmp_path)
    run("meson", "compile", "-C", "build", cwd=tmp_path)
    first, *centres = run(
        tmp_path / "build/cluster", cwd=tmp_path, LD_LIBRARY_PATH=library
    ).stdout.splitlines()
    assert first.startswith("300000 rows")
    assert sorted(centres) == ["0.5 0.5", "10.5 0.5", "20.5 0.5"]


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11"])
def test_the_header_compiles_without_warnings(language, tmp_path):
    if "++" in language and not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    (tmp_path / "user").write_text("#include <birch.h>\n")
    flags = f"{language} -Wall -Wextra -Wconversion -pedantic -Werror -fsyntax-only".split()
    system = ["-isystem", sysconfig.get_path("include")]
    assert run("cc", *flags, *system, f"-I{birch.get_include()}", "user", cwd=tmp_path).stderr == ""


def test_a_consumer_of_a_newer_table_names_both_versions(build, tmp_path):
    source = shutil.copytree(EXAMPLES / "c_extension", tmp_path / "newer")
    header = Path(birch.get_include(), "birch.h").read_text()
    (source / "birch.h").write_text(header.replace("API_VERSION 2", "API_VERSION 99"))
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(ImportError, match=r"version 99 .* version 2\."),
    ):
        patch.delitem(sys.modules, "birch_c_example", raising=False)
        build(source, "birch_c_example")


def test_options_rows_and_readers_match_pythons(probe, rng):
    options = {
        "max_subclusters": 300,
        "branching_factor": 7,
        "outlier_weight_ratio": 0.4,
        "delay_split": True,
    }
    single, weights = X.astype(np.float32), rng.random(len(X))
    expected = tree_of(
        single, weights, distance="variance", absorption="radius", covariance="diag", **options
    )
    _, tree = probe.new(3, distance=4, absorption=5, covariance=1, **options)
    assert probe.insert(tree, single, weights) == OK
    assert fingerprint(tree) == fingerprint(expected)
    assert fingerprint(probe.condense(tree, 50)) == fingerprint(expected.condense(50))

    about, subclusters, outliers, leaves = probe.read(tree)
    for name in about.keys() - {"feature_size", "n_outliers", "root", "first_leaf"}:
        assert about[name] == getattr(tree, name)
    assert_array_equal(subclusters, tree.subclusters()._table)
    assert_array_equal(outliers, tree.outliers()._table)
    assert [leaf[3:] for leaf in leaves] == [
        (len(n.features), n.features.weights[0]) for n in tree.leaves()
    ]
    assert (leaves[0][:2], leaves[-1][2]) == ((about["first_leaf"], -1), -1)
    assert all(a[2] == b[0] and b[1] == a[0] for a, b in pairwise(leaves))

    assert probe.merge(tree, expected) == OK
    expected.merge(expected)
    assert fingerprint(tree) == fingerprint(expected)


def test_an_older_options_struct_gets_defaults_for_the_rest(probe):
    _, tree = probe.new(2, size=24, threshold=0.5, covariance=2)
    assert (tree.threshold, tree.covariance) == (0.5, "spherical")
    assert probe.new(2, size=10_000)[0] == BAD_ARGUMENT


@pytest.mark.parametrize(("linkage", "code", "passes"), [("ward", 0, 1), ("complete", 5, 0)])
def test_cluster_and_assign_match_birch(probe, linkage, code, passes):
    model = birch.Birch(n_clusters=8, linkage=linkage, condense_to=None, covariance="full").fit(X)
    labels, centres = probe.cluster(model.subclusters_._table, 3, 2, 8, code, passes)
    assert_array_equal(labels, model.subcluster_labels_)
    assert_array_equal(centres, model.cluster_centers_)
    for rows in X, X.astype(np.float32):
        assert_array_equal(
            probe.assign(rows, model.subcluster_centers_), model.predict_subcluster(rows)
        )


def test_feature_algebra(probe):
    features = birch.ClusterFeatures.from_points(X[:9], covariance="full").grouped(np.arange(9) % 2)
    (a, b), total = features, features.total()
    expected = [a.distances(b, kind)[0, 0] for kind in DISTANCES] + [*total.radii, *total.diameters]
    assert_allclose(probe.algebra(a._table[0], b._table[0], 3, 2), expected)
    assert_allclose(a.covariances, total.covariances)


@pytest.mark.parametrize("step", [1, -1])
def test_feature_merge_keeps_the_heavy_means_digits(probe, step):
    a, b = np.array([[1e-20, 0, 1e18], [1, 0, 1]])[::step]
    probe.algebra(a, b, 1, 0)
    assert_allclose(a[2], 1.01, rtol=1e-14)


def test_errors_return_a_status_and_change_nothing(probe):
    tree = tree_of(X[:999])
    before = fingerprint(tree)
    assert set(probe.with_null_pointers(tree)) == {BAD_ARGUMENT}
    assert probe.insert(tree, np.vstack([X, [0, np.nan, 0]])) == BAD_VALUE
    assert probe.insert(tree, np.float32([[0, np.inf, 0]])) == BAD_VALUE
    assert probe.insert(tree, X[:2], np.array([1.0, -1])) == BAD_WEIGHT
    assert probe.merge(tree, birch.CFTree(2)) == MISMATCH
    assert probe.condense(tree, 0) == probe.cluster(np.ones((2, 3)), 1, 0, 3, 0, 0) == BAD_ARGUMENT
    assert (
        probe.cluster(np.zeros((2, 3)), 1, 0, 1, 0, 0)
        == probe.assign(X * np.nan, X[:2])
        == BAD_VALUE
    )
    assert fingerprint(tree) == before
    for option, value in {
        "distance": 9,
        "page_size": 8,
        "threshold": np.nan,
        "memory_limit": -7,
    }.items():
        status, message = probe.new(2, **{option: value})
        assert status == BAD_OPTION
        assert option in message
    assert len({probe.message_of(status) for status in range(8)}) == 8
    with pytest.raises(TypeError, match="CFTree"):
        probe.insert("a tree", X)


@pytest.mark.parametrize("nth", range(1, 6))
def test_a_failed_allocation_returns_a_status(probe, nth):
    tree = tree_of(X[:999], max_subclusters=10**6)  # whose pages are allocated bit by bit
    fail_allocation(nth)
    status = probe.insert(tree, X)
    fail_allocation(0)
    assert status == NO_MEMORY
    tree.validate()
    assert held(tree).weights == tree.n_samples >= 999


@pytest.mark.parametrize(("metric", "code", "width"), [("cosine", 7, 2), ("geographic", 8, 3)])
@since_version_2
def test_the_metrics_of_the_sphere(probe, metric, code, width):
    rows, threshold = X[:, :2].astype(np.float32), 1e-3 if metric == "cosine" else 90
    status, tree = probe.new(2, metric=code, threshold=threshold)
    assert status == probe.insert(tree, rows) == OK
    assert fingerprint(tree) == fingerprint(tree_of(rows, metric=metric, threshold=threshold))
    statistics, table, *_ = probe.read(tree)
    assert (statistics["n_features"], statistics["threshold"]) == (width, pytest.approx(threshold))
    assert_array_equal(table[:, 0], tree.subclusters().weights)

    bad = np.vstack([rows, [[0, 0], [91, 0]]])
    assert probe.insert(tree, bad) == probe.there_and_back(bad, code, width) == BAD_VALUE
    assert probe.there_and_back(bad, 0, width) == BAD_ARGUMENT
    assert tree.n_samples == len(rows)
    points, back = probe.there_and_back(bad[:99], code, width)
    assert_allclose(np.linalg.norm(points, axis=1), 1)
    assert_allclose(back, points if metric == "cosine" else bad[:99])


@since_version_2
def test_dense_clusters_match_the_estimator(probe):
    model = birch.BirchHDBSCAN(500, min_samples=10).fit(X)
    settings = {"min_cluster_size": 500, "min_samples": 10, "epsilon": 0, "selection": 0}
    settings["allow_single_cluster"] = 0
    entries, rows = model.subclusters_, 1.5 * X
    labels, reaches = probe.dense_clusters(entries._table, 3, 0, settings)
    nearest = probe.assign(rows, entries.means.copy())
    is_within = np.linalg.norm(rows - entries.means[nearest], axis=1) <= reaches[nearest]
    assert 0 < is_within.mean() < 1
    assert_array_equal(np.where(is_within, labels[nearest], -1), model.predict(rows))
    for bad in {"min_samples": 0}, {"epsilon": np.nan}, {"selection": 2}:
        assert probe.dense_clusters(entries._table, 3, 0, settings | bad) == BAD_ARGUMENT


@since_version_2
def test_fading_matches_pythons(probe):
    tree, expected = probe.new(3, half_life=700)[1], tree_of(X, half_life=700)
    expected.fade(0.3)
    assert probe.insert(tree, X) == probe.fade(tree, 0.3) == OK
    assert {probe.fade(tree, bad) for bad in (0, 2, np.nan)} == {BAD_ARGUMENT}
    assert fingerprint(tree) == fingerprint(expected)
    assert probe.new(3, half_life=0)[0] == BAD_OPTION


@pytest.mark.parametrize("budget", [None, 50])
@since_version_2
def test_bits_match_the_estimator(probe, rng, budget):
    bits = rng.random((9001, 100)) < 0.2
    model = birch.BirchTanimoto(0.25, max_subclusters=budget).fit(bits)
    _, tree = probe.new(100, metric=9, threshold=0.75, max_subclusters=budget or 0)
    assert probe.insert_bits(tree, np.full((1, 13), 255, np.uint8)) == BAD_VALUE
    assert probe.insert(tree, np.zeros((1, 100))) == BAD_ARGUMENT
    assert probe.insert_bits(birch.CFTree(8), np.zeros((1, 1), np.uint8)) == BAD_ARGUMENT
    found = probe.insert_bits(tree, np.packbits(bits, axis=1))
    clusters = model.cluster_centers_, model.cluster_sizes_, model.cluster_similarities_
    for ours, expected in zip(found, [model.labels_, *clusters, model.predict(bits)], strict=True):
        assert_array_equal(ours, expected)


@since_version_2
def test_the_newer_functions_refuse_bad_arguments(probe):
    tree = tree_of(np.eye(1), metric="tanimoto")
    assert set(probe.with_more_null_pointers(tree)) == {BAD_ARGUMENT}
    assert tree.n_samples == 1


BITS = families(150, 100, 20, 0.2)[0]
PACKED, TABLE = np.packbits(BITS, axis=1), birch.ClusterFeatures.from_points(X[:600])._table
DENSITY = dict(min_cluster_size=9, min_samples=9, epsilon=0, selection=0, allow_single_cluster=0)


@since_version_2
@pytest.mark.parametrize(
    ("rows", "options", "call"),
    [
        (X[:99], {"metric": "cosine"}, lambda probe, tree: probe.insert(tree, X[:20_000])),
        (X[:99], {"half_life": 50}, lambda probe, tree: probe.insert(tree, X[:999])),
        (X[:99], {"threshold": 0.5}, lambda probe, tree: probe.fade(tree, 0.5)),
        (BITS, {"metric": "tanimoto"}, lambda probe, tree: probe.insert_bits(tree, PACKED)),
        (X[:1], {}, lambda probe, tree: probe.dense_clusters(TABLE, 3, 0, DENSITY)),
        (X[:1], {}, lambda probe, tree: probe.cluster(TABLE, 3, 0, 256, 0, 1)),
    ],
    ids=["sphere", "half_life", "fade", "bits", "density", "many clusters"],
)
def test_any_failed_allocation_in_the_newer_functions_is_a_status(probe, rows, options, call):
    def act(tree):
        if call(probe, tree) == NO_MEMORY:
            raise MemoryError

    for tree, has_raised in each_failure(lambda: tree_of(rows, **options), act):
        assert has_raised
        tree.validate()
