import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from birch import datasets


@pytest.mark.parametrize(
    ("make", "centre_26"),
    [(datasets.ds1, [8, 24]), (datasets.ds2, [52 * np.pi, 25 * np.sin(2 * np.pi / 25)])],
)
def test_ds1_and_ds2(make, centre_26):
    X, y, centres = make(random_state=0)
    assert_array_equal(np.bincount(y), np.full(100, 1000))
    assert_allclose(centres[26], centre_26)
    assert np.square(X - centres[y]).sum(axis=1).mean() == pytest.approx(2, rel=0.02)


def test_order_and_noise():
    ordered, shuffled = (
        datasets.ds3(noise=0.1, ordered=flag, random_state=1) for flag in (True, False)
    )
    assert_array_equal(np.sort(ordered.X, axis=0), np.sort(shuffled.X, axis=0))
    assert np.mean(ordered.y == -1) == pytest.approx(0.1, abs=1e-4)
    assert (
        np.diff(ordered.y[ordered.y >= 0]).min() == 0 > np.diff(shuffled.y[shuffled.y >= 0]).min()
    )
    assert np.bincount(ordered.y[ordered.y >= 0]).max() <= 2000


@pytest.mark.parametrize(
    "options", [{"pattern": "ring"}, {"noise": 1}, {"size": -1}, {"radius": -1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        datasets.make_clusters(**options)
