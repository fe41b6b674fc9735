"""Everything that the manual shows must run."""

import doctest
import re
import runpy

import numpy as np
import pytest
from helpers import ROOT

import birch

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text("utf-8")
]
EXAMPLES = {
    "colours": ({"step": 4}, lambda model: model.n_clusters_ == 32),
    "separate_pixels": ({"step": 4}, lambda parts: np.bincount(parts).min() > 100),
    "codebook": ({"n_words": 64, "step": 2}, lambda decibels: decibels > 20),
    "choose_k": ({"n_batches": 1}, lambda model: model.n_components == 6),
    "near_copies": ({"packages": ["sklearn"]}, lambda sizes: min(sizes) > 3),
    "topics": ({"packages": ["sklearn"]}, lambda names: any("kernel" in name for name in names)),
    "places": ({"least_population": 15_000}, lambda names: "Shanghai" in names),
    "dense_regions": (
        {"least_population": 15_000, "min_cluster_size": 300},
        lambda model: 10 < model.n_clusters_ < 50,
    ),
    "monitor": ({"n_batches": 60}, lambda ids: len(ids[0]) > len(ids[1]) == 3),
    "molecules": ({"n_molecules": 800}, lambda subset: 20 < len(subset) < 800),
    "pictures": ({"size": 200}, lambda model: model.n_clusters_ == 12),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {})


@pytest.mark.parametrize("example", EXAMPLES)
def test_example(example, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")  # as `python SCRIPT` does
    arguments, is_right = EXAMPLES[example]
    assert is_right(runpy.run_path(str(ROOT / f"docs/examples/{example}.py"))["main"](**arguments))
    assert (tmp_path / f"{example}.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    "name",
    [
        "CFTree",
        "ClusterFeatures",
        "Birch",
        "BirchKMeans",
        "BirchGaussianMixture",
        "BirchHDBSCAN",
        "BirchTanimoto",
    ],
)
def test_docstring_examples(name):
    examples = doctest.DocTestParser().get_doctest(getattr(birch, name).__doc__, {}, name, None, 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted > result.failed == 0
