import importlib.metadata
import sys

import pytest
from helpers import ROOT, run

import birch
from birch._core.base.runtime import vector_levels

KERNEL_TESTS = [
    "test_features.py",
    "test_nearest.py",
    "test_tree.py",
    "test_linkage.py",
    "test_kmeans.py",
    "test_mixture.py",
    "test_formats.py",
    "test_index.py",
    "test_numbered.py",
    "test_tanimoto.py",
]


@pytest.mark.parametrize("level", [name for name in vector_levels() if name != birch.VECTOR_LEVEL])
def test_the_other_vector_levels(level, tmp_path):
    ask = "import birch; print(birch.VECTOR_LEVEL)"
    assert run(sys.executable, "-c", ask, cwd=tmp_path, BIRCH_SIMD=level).stdout.strip() == level
    tests = [ROOT / "tests" / name for name in KERNEL_TESTS]
    run(
        sys.executable,
        "-m",
        "pytest",
        "-x",
        "-pno:cacheprovider",
        *tests,
        cwd=tmp_path,
        BIRCH_SIMD=level,
    )


def test_a_level_that_the_cpu_lacks_is_refused(tmp_path):
    result = run(sys.executable, "-c", "import birch", cwd=tmp_path, check=False, BIRCH_SIMD="mmx")
    assert "this CPU offers baseline" in result.stderr


def test_the_tree_needs_only_numpy(tmp_path):
    script = """if True:
        import sys, birch
        tree = birch.CFTree(1)
        tree.insert([[1], [2]])
        birch.save(tree, "tree")
        print(birch.load("tree").n_samples, {"scipy", "sklearn", "tqdm"} & set(sys.modules))
    """
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout.strip() == "2 set()"


def test_the_unbuilt_checkout_says_what_to_do():
    result = run(sys.executable, "-S", "-c", "import birch", cwd=ROOT, check=False)
    assert "pip install ." in result.stderr


def test_the_version_is_that_of_the_distribution():
    assert birch.__version__ == importlib.metadata.version("birch-cluster")
