import copy
import inspect
import pickle
import re
from itertools import pairwise

import numpy as np
import pytest
import reference
from helpers import ABSORPTIONS, COVARIANCES, DISTANCES, blobs, fingerprint, held, tree_of
from numpy.testing import assert_allclose

from birch import CFTree, ClusterFeatures
from birch._summary.options import DEFAULT_SUBCLUSTERS, TREE_OPTIONS


def random_options(rng):
    options = {
        "distance": str(rng.choice(DISTANCES)),
        "absorption": str(rng.choice(ABSORPTIONS)),
        "covariance": str(rng.choice(COVARIANCES)),
        "merge_refinement": bool(rng.integers(2)),
        "delay_split": bool(rng.integers(2)),
        "outlier_weight_ratio": [None, 0.25, 0.9][rng.integers(3)],
        "branching_factor": [None, 3, 4, 9][rng.integers(4)],
    }
    budgets = [
        {"max_subclusters": int(rng.choice([1, 2, 17, 300]))},
        {"memory_limit": int(rng.integers(100_000, 200_000))},
        {"memory_limit": 150_000, "max_subclusters": 50, "threshold": 0.1},
        {"threshold": 2.0},
    ]
    return options | budgets[rng.integers(4)]


def random_rows(rng):
    d = rng.choice([1, 2, 3, 5, 18] if rng.random() < 0.5 else [2, 9])
    X, _ = blobs(rng.integers(1, 4000), d, 6, rng.integers(99), ordered=rng.integers(2))
    X = [X, X.round(), np.exp(X / 4)][rng.integers(3)]
    return X, [None, rng.integers(0, 4, len(X)) + (np.arange(len(X)) == 0), rng.random(len(X))][
        rng.integers(3)
    ]


def assert_same_but_for_readings(tree, unread, readings):
    """Reading leaves a trace in nothing but the threshold given next, which may not be lower."""
    assert fingerprint(tree) == (max([unread.threshold, *readings]), *fingerprint(unread)[1:])


@pytest.mark.parametrize("seed", range(150))
def test_invariants_budget_and_totals_across_options(seed):
    rng = np.random.default_rng(seed)
    options, (X, weights) = random_options(rng), random_rows(rng)
    if X.shape[1] > 9 and "memory_limit" in options:
        options["memory_limit"] *= 4
    tree, thresholds = CFTree(X.shape[1], **options), []
    for part in np.array_split(np.arange(len(X)), min(3, len(X))):
        tree.insert(X[part], None if weights is None else weights[part])
        tree.validate()
        assert tree.nbytes <= options.get("memory_limit", np.inf)
        assert tree.n_subclusters <= options.get("max_subclusters", np.inf)
        thresholds.append(tree.threshold)
    assert options.get("threshold", 0) <= thresholds[0]
    assert thresholds == sorted(thresholds)
    assert_same_but_for_readings(tree, tree_of(X, weights, **options), thresholds[:-1])

    expected = ClusterFeatures.from_points(X, weights, options["covariance"]).total()
    small = tree.condense(5)
    small.validate()
    assert small.n_subclusters <= 5
    assert small.threshold >= tree.threshold
    for total in held(tree), held(small):
        assert_allclose(total.weights, expected.weights)
        assert_allclose(total.means, expected.means, atol=1e-9 * np.abs(X).max())
        assert_allclose(total.covariances, expected.covariances, atol=1e-9 * X.var())


@pytest.mark.parametrize(("n", "d"), [(70_000, 2), (40_000, 3), (40_000, 20), (9000, 150)])
@pytest.mark.parametrize("ordered", [False, True])
def test_same_rows_give_the_same_tree(rng, n, d, ordered):
    X = blobs(n, d, 20, ordered=ordered)[0].astype(np.float32)
    expected = fingerprint(tree_of(X, n_threads=1))
    assert fingerprint(tree_of(X, n_threads=2)) == expected
    assert fingerprint(tree_of(np.asfortranarray(X, np.float64), np.ones(n))) == expected

    tree = CFTree(d)
    for index, part in enumerate(np.split(X, np.sort(rng.choice(n - 1, 7, replace=False)) + 1)):
        tree.insert(part.astype(np.float64) if index == 3 else part)
        repr(tree)  # looking must change nothing
        tree = [copy.copy, copy.deepcopy, lambda same: same][index % 3](tree)
    assert fingerprint(tree) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [2, 5])
def test_sorted_blocks_lose_no_row_and_little_tightness(seed, d):
    X = blobs(3 * 16_384, d, 40, seed, ordered=True)[0]
    in_order = tree_of(X).subclusters()
    shuffled = tree_of(np.random.default_rng(seed).permutation(X)).subclusters()
    assert in_order.weights.sum() == len(X)
    assert_allclose(in_order.total().means[0], X.mean(axis=0))
    assert_allclose(in_order.total().sse[0], reference.scatter(X))
    # Twice the subclusters leave 2^(-2/d) of the SSE.
    costs = [found.sse.sum() * len(found) ** (2 / d) for found in (in_order, shuffled)]
    assert costs[0] < 1.3 * costs[1]


@pytest.mark.parametrize("d", [1, 2, 3, 7, 8, 37, 70])
@pytest.mark.parametrize("weight", [1e-310, 1, 1e29])
def test_inner_entries_keep_their_digits_far_from_zero(rng, d, weight):
    X = 1e9 + rng.normal(size=(200, d))
    shares = 2.0 ** rng.integers(4, size=len(X))
    tree = tree_of(X, weight * shares, branching_factor=9)
    total, offsets = tree.root.features.total(), X - 1e9
    assert tree.height > 2
    mean = np.average(offsets, axis=0, weights=shares)
    assert_allclose(total.means[0] - 1e9, mean, atol=1e-6)
    assert_allclose(total.sse[0] / weight, shares @ np.square(offsets - mean).sum(1), rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("absorption", ["balanced", "radius"])
def test_the_threshold_never_falls(seed, absorption):
    X, options = blobs(40_000, 3, 20, seed)[0], {"absorption": absorption, "max_subclusters": 100}
    tree, readings = CFTree(3, **options), []
    for part in np.split(X, 80):
        tree.insert(part)
        tree = tree.copy()
        readings.append(tree.threshold)
    assert readings == sorted(readings)
    assert pickle.loads(pickle.dumps(tree)).threshold == readings[-1]
    assert_same_but_for_readings(tree, tree_of(X, **options), readings[:-1])


def test_rows_of_no_weight_are_as_if_absent(rng):
    X, weights = blobs(50_000, 2, 9)[0], rng.integers(0, 3, 50_000)
    kept = weights > 0
    assert fingerprint(tree_of(X, weights))[2] == fingerprint(tree_of(X[kept], weights[kept]))[2]


@pytest.mark.parametrize("d", [2, 6, 130])
@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_block_is_routed_as_the_paper_says(rng, d, kind, is_weighted):
    before = tree_of(
        rng.normal(size=(900, d)),
        distance=kind,
        absorption="variance",
        branching_factor=7,
        max_subclusters=120,
    ).condense(120)
    # The same tree, but set to absorb everything, and in one round.
    state, tree = before.__getstate__(), CFTree(1)
    state["nodes"] |= {"squared_threshold": 1e100, "round_rows": 4096}
    tree.__setstate__(state)
    X = rng.normal(size=(120, d))
    weights = np.repeat(rng.integers(1, 9, 12), 10) if is_weighted else np.ones(120)
    tree.insert(X, weights)

    expected = {id(leaf): leaf.features.weights.copy() for leaf in before.leaves()}
    for row in ClusterFeatures.from_points(X, weights):
        node = before.root
        while not node.is_leaf:
            node = node.children[row.distances(node.features, kind).argmin()]
        expected[id(node)][row.distances(node.features, kind).argmin()] += row.weights[0]
    assert_allclose(tree.subclusters().weights, np.concatenate(list(expected.values())))


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("absorption", ABSORPTIONS)
def test_threshold_bounds_the_criterion_in_the_units_of_the_data(rng, d, absorption):
    group, row = rng.normal(0, 0.01, (6, d)), np.full((1, d), 3.0)
    needed = reference.criterion(absorption, group, row)
    for factor, n_subclusters in (1 + 1e-9, 1), (1 - 1e-9, 2):
        tree = tree_of(np.vstack([group, row]), threshold=needed * factor, absorption=absorption)
        assert (tree.n_subclusters, tree.threshold) == (n_subclusters, needed * factor)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("d", [2, 3, 11])
@pytest.mark.parametrize("kind", DISTANCES)
def test_a_row_is_offered_to_its_nearest_entry_however_new(seed, d, kind):
    X = np.random.default_rng(seed).random((33, d))  # the first entry, then one batch
    threshold = 0.3 * np.sqrt(d)
    tree = tree_of(X, distance=kind, absorption="euclidean", threshold=threshold)
    groups = reference.fill_leaf(X, kind, "euclidean", threshold)
    assert 1 < len(groups) < 30
    assert_allclose(tree.subclusters().means, [group.mean(axis=0) for group in groups])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("absorption", ABSORPTIONS)
def test_rows_and_features_are_absorbed_by_one_rule(seed, absorption):
    X = np.random.default_rng(seed).random((30, 2))
    options = {"absorption": absorption, "threshold": 0.2}
    merged = CFTree(2, **options)
    for row in X:
        merged.merge(tree_of(row[None], **options))
    kind = "variance" if absorption == "balanced" else "euclidean"
    expected = [group.mean(axis=0) for group in reference.fill_leaf(X, kind, absorption, 0.2)]
    assert_allclose(merged.subclusters().means, expected)
    assert fingerprint(tree_of(X, **options)) == fingerprint(merged)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize("d", [1, 2, 19])
def test_a_light_far_row_leaves_a_heavy_mean_its_digits(rng, order, d):
    X, weights = rng.uniform(1, 2, (2, d)) * [[1e18], [1]], np.array([1e-20, 1])
    tree = tree_of(X[order], weights[order], threshold=1e10)
    merged, other = (tree_of(X[[i]], weights[[i]], threshold=1e10) for i in (0, 1)[order])
    merged.merge(other)
    for result in tree, merged:
        assert_allclose(result.subclusters().means, [X[1] + 1e-20 * X[0]], rtol=1e-14)


def test_a_split_starts_from_the_farthest_pair():
    X = np.array([[4.0], [0], [10], [7], [1], [9]])
    tree = tree_of(X, threshold=0, page_size=32 + 5 * 24)
    assert tree.leaf_capacity == 5
    leaves = sorted(sorted(leaf.features.means.ravel()) for leaf in tree.leaves())
    assert leaves == [[0, 1, 4], [7, 9, 10]]


def test_merging_refinement_fills_pages_better():
    X = blobs(20_000, 2, 30, ordered=True)[0]
    with_it, without = (
        len(tree_of(X, threshold=0, branching_factor=5, merge_refinement=flag).leaves())
        for flag in (True, False)
    )
    assert with_it < without


def test_delay_split_reads_on_before_it_rebuilds(rng):
    points = rng.random((105, 2))
    X = np.vstack(
        [points[:100], points[:1].repeat(200, axis=0), points[100:], points[:1].repeat(900, axis=0)]
    )
    for delay_split in True, False:
        tree = tree_of(X, max_subclusters=100, memory_limit=30_000, delay_split=delay_split)
        state = tree._state(
            resumable=True
        )  # the tree itself, not the finished copy that readers see
        assert (state["nodes"]["n_rebuilds"] == 0) == (len(state["delayed"]) > 0) == delay_split
        assert tree.n_subclusters <= 100
        assert held(tree).weights == len(X)


def test_outliers_are_the_strays(rng):
    X = np.vstack([rng.normal(size=(30_000, 2)), rng.uniform(20, 300, (40, 2))])
    tree = tree_of(rng.permutation(X), max_subclusters=400, outlier_weight_ratio=0.25)
    outliers = tree.outliers()
    assert outliers[outliers.means.min(axis=1) > 10].weights.sum() >= 10
    assert outliers.weights.sum() < 0.02 * len(X)
    assert held(tree).weights == len(X)
    assert "outliers" in repr(tree)


def test_nodes_are_linked_and_are_snapshots():
    X = blobs(3000, 2, 5)[0]
    tree = tree_of(X, branching_factor=6)
    root, leaves = tree.root, tree.leaves()
    assert leaves[0].prev is leaves[-1].next is None
    assert all(a.next is b and b.prev is a for a, b in pairwise(leaves))
    assert_allclose(np.vstack([leaf.features.means for leaf in leaves]), tree.subclusters().means)
    for entry, child in zip(root.features, root.children, strict=True):
        assert_allclose(entry.sse, child.features.total().sse)
    tree.insert(X)
    assert (root.features.weights.sum(), tree.root.features.weights.sum()) == (3000, 6000)


@pytest.mark.parametrize(("covariance", "doubles"), [("spherical", 6), ("diag", 10), ("full", 22)])
def test_capacities_follow_from_the_page(covariance, doubles):
    tree = CFTree(4, page_size=4096, covariance=covariance)
    assert tree.leaf_capacity == (4096 - 32) // (8 * doubles)
    assert tree.branching_factor == (4096 - 32) // (8 * doubles + 4)
    factors = [
        CFTree(4, branching_factor=b, covariance=covariance).branching_factor
        for b in (2, 50, 10**6)
    ]
    assert factors == [3, 50, 1024]


@pytest.mark.parametrize("option", ["page_size", "memory_limit"])
@pytest.mark.parametrize(
    "extra", [{}, {"delay_split": True, "outlier_weight_ratio": 0.25, "covariance": "full"}]
)
def test_too_little_room_is_refused_with_the_least_that_works(option, extra):
    with pytest.raises(ValueError, match=option) as refusal:
        CFTree(3, **{option: 10}, **extra)
    least = int(re.search(r"at least (\d+)", str(refusal.value))[1])
    with pytest.raises(ValueError, match=str(least)):
        CFTree(3, **{option: least - 1}, **extra)
    tree = tree_of(blobs(3000, 3, 4)[0], **{option: least}, **extra)
    tree.validate()
    assert held(tree).weights == 3000


@pytest.mark.parametrize(
    "options",
    [
        {"n_features": 0},
        {"n_features": 2**21},
        {"threshold": -1},
        {"threshold": np.nan},
        {"threshold": 1e200},
        {"max_subclusters": 0},
        {"max_subclusters": 2.5},
        {"branching_factor": 1},
        {"page_size": 1024, "branching_factor": 5},
        {"page_size": 2**70},
        {"distance": "cosine"},
        {"absorption": "manhattan"},
        {"covariance": "tied"},
        {"delay_split": "yes"},
        {"outlier_weight_ratio": 1},
        {"n_threads": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CFTree(**{"n_features": 2} | options)


def test_an_empty_tree_can_be_inspected():
    tree = pickle.loads(pickle.dumps(CFTree(3, outlier_weight_ratio=0.25))).condense(4)
    tree.merge(tree)
    tree.validate()
    assert (tree.height, tree.n_samples, len(tree.subclusters()), len(tree.root.features)) == (
        1,
        0,
        0,
        0,
    )


def test_condense_lands_close_below_its_target():
    tree = tree_of(blobs(50_000, 4, 30)[0])
    before = fingerprint(tree)
    assert 400 <= tree.condense(500).n_subclusters <= 500
    assert fingerprint(tree) == before


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_merge_keeps_all_of_s(covariance):
    X = blobs(40_000, 3, 12)[0]
    tree, *others = (tree_of(part, covariance=covariance) for part in np.split(X, 4))
    for other in others:
        tree.merge(other)
    tree.validate()
    whole = tree_of(X, covariance=covariance)
    assert tree.n_samples == len(X)
    assert_allclose(held(tree).covariances, held(whole).covariances)
    assert tree.n_subclusters > 0.6 * whole.n_subclusters
    assert tree.subclusters().sse.sum() < 1.5 * whole.subclusters().sse.sum()


def test_merge_widens_a_fixed_threshold_only_if_it_must():
    X = blobs(2000, 2, 4)[0]
    tree = tree_of(X, threshold=0.3)
    tree.merge(tree_of(X, threshold=0.1))
    assert tree.threshold == 0.3
    tree.merge(tree_of(X, threshold=1, max_subclusters=9, outlier_weight_ratio=0.5))
    tree.validate()
    assert tree.threshold > 0.3
    assert held(tree).weights == 6000


@pytest.mark.parametrize(
    "options", [{"n_features": 3}, {"absorption": "radius"}, {"covariance": "diag"}]
)
def test_merge_refuses_another_kind_of_tree(options):
    with pytest.raises(ValueError, match="match"):
        CFTree(2).merge(CFTree(**{"n_features": 2} | options))


def test_the_table_of_options_is_the_signature():
    assert list(inspect.signature(CFTree).parameters) == ["n_features", *TREE_OPTIONS]
    assert CFTree(2).__getstate__()["parameters"]["max_subclusters"] == DEFAULT_SUBCLUSTERS
