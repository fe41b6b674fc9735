import matplotlib
import numpy as np
import pytest

matplotlib.use("Agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["Birch", "BirchKMeans", "BirchGaussianMixture"])
def name(request):
    """The name of each estimator in turn."""
    return request.param


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
