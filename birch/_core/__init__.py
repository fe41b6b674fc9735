"""The Cython core. Importing it binds each vectorised module to its build for this CPU."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

if find_spec(f"{__name__}.runtime") is None:
    raise ImportError(
        f"birch was imported from its source folder, {os.path.dirname(__path__[0])}, where it is "
        "not compiled. Run `pip install .` in the checkout, then start Python in another folder "
        "or as `python -P`."
    )

from birch._core.runtime import vector_levels

# A module comes after those that it cimports.
_VECTORISED = "scan nearest geometry partners absorb grouping linkage swaps seeding gaussians"

VECTOR_LEVEL = os.environ.get("BIRCH_SIMD") or vector_levels()[-1]
if VECTOR_LEVEL not in vector_levels():
    raise ImportError(
        f"BIRCH_SIMD is {VECTOR_LEVEL!r}, but this CPU offers {', '.join(vector_levels())}."
    )

for _name in _VECTORISED.split():
    sys.modules[f"{__name__}.{_name}"] = import_module(f"{__name__}.{_name}_{VECTOR_LEVEL}")
