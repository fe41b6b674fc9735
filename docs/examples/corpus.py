"""Real texts that need no download: the docstrings of installed packages."""

import ast
from importlib.util import find_spec
from pathlib import Path

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def docstrings(packages):
    for package in packages:
        for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
            nodes = [] if "tests" in path.parts else ast.walk(ast.parse(path.read_bytes()))
            for node in nodes:
                if isinstance(node, DOCUMENTED) and (docstring := ast.get_docstring(node)):
                    yield docstring
