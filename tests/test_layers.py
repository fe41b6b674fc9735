"""Imports run one way, folders stay small, and the tree never looks inside an entry."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

# A module imports from its own layer and from those before it.
LAYERS = [
    "birch.capi",
    "birch._checks",
    "birch._core.base",
    "birch._core.geometry",
    "birch._core.search",
    "birch._core.index",
    "birch._core.nodes",
    "birch._core.tree",
    "birch._core.hierarchy",
    "birch._core.cluster",
    "birch._core.density",
    "birch._core.bindings",
    "birch._core",
    "birch._input",
    "birch._summary",
    "birch._cluster",
    "birch._io",
    "birch._estimators",
    "birch._files",
    "birch.dask",
    "birch.datasets",
    "birch.plot",
    "birch",
]
MOST_MODULES = 14
CYTHON_IMPORT = re.compile(r"^ *from (birch[\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)

FILES = defaultdict(list)
for path in sorted((ROOT / "birch").rglob("*")):
    if path.suffix in (".py", ".pyx", ".pxd"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        FILES[".".join(parts).removesuffix(".__init__")].append(path)


def statements(path):
    """Yield each import as (module, names)."""
    if path.suffix != ".py":
        for module, names in CYTHON_IMPORT.findall(path.read_text("utf-8")):
            yield module, re.findall(r"\w+", names)
        return
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module, [alias.name for alias in node.names]
        elif isinstance(node, ast.Import):
            yield from ((alias.name, [""]) for alias in node.names)


def imports_of(module):
    found = {
        f"{source}.{name}" if f"{source}.{name}" in FILES else source
        for path in FILES[module]
        for source, names in statements(path)
        for name in names
    }
    return found & FILES.keys() - {module}


def layer_of(module):
    if module == "birch":
        return len(LAYERS) - 1
    return next(i for i, layer in enumerate(LAYERS[:-1]) if f"{module}.".startswith(f"{layer}."))


@pytest.mark.parametrize("module", list(FILES))
def test_imports_run_one_way(module):
    assert {other for other in imports_of(module) if layer_of(other) > layer_of(module)} == set()


def test_no_modules_import_each_other():
    graph = {module: imports_of(module) for module in FILES}
    order = list(TopologicalSorter(graph).static_order())  # raises on a cycle, and names it
    assert order.index("birch._core.base.rows") < order.index("birch._core.tree.phases")


def test_no_folder_is_crowded():
    folders = defaultdict(list)
    for module, paths in FILES.items():
        if paths[0].stem != "__init__":
            folders[paths[0].parent].append(module)
    assert {str(name) for name, modules in folders.items() if len(modules) > MOST_MODULES} == set()


def test_the_tree_knows_entries_only_through_the_boundary():
    def from_below(modules):
        below = ("birch._core.geometry", "birch._core.search", "birch._core.index")
        found = {other for module in modules for other in imports_of(module)}
        return {other.removeprefix("birch._core.") for other in found if other.startswith(below)}

    layers = ("birch._core.nodes.", "birch._core.tree.")
    tree = {module for module in FILES if module.startswith(layers)}
    boundary = {"geometry.boundary", "geometry.kinds"}
    index = {"index.index", "index.targets"}
    assert from_below(tree - {"birch._core.nodes.options"}) == boundary | index
    chosen = {"geometry.counts", "geometry.limits", "geometry.sphere", "search.metrics"}
    assert from_below(tree) == boundary | index | chosen
