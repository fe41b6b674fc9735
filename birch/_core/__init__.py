"""The Cython core. Importing it binds each vectorised module to its build for this CPU."""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

if find_spec(f"{__name__}.base.runtime") is None:
    raise ImportError(
        f"birch was imported from its source folder, {os.path.dirname(__path__[0])}, where it is "
        "not compiled. Run `pip install .` in the checkout, then start Python in another folder "
        "or as `python -P`."
    )

from birch._core.base.forks import inherited_libgomps
from birch._core.base.quotas import whole_cores

_libgomps = inherited_libgomps()
from birch._core.base.runtime import give_up_threads, keep_to_quota, vector_levels  # noqa: E402

if _libgomps and _libgomps == inherited_libgomps():  # then ours is among those that came first
    give_up_threads()
if _n_cores := whole_cores():
    keep_to_quota(_n_cores)

VECTOR_LEVEL = os.environ.get("BIRCH_SIMD") or vector_levels()[-1]
if VECTOR_LEVEL not in vector_levels():
    raise ImportError(
        f"BIRCH_SIMD is {VECTOR_LEVEL!r}, but this CPU offers {', '.join(vector_levels())}."
    )


class _VectorLevelFinder:
    """Asked last, for modules without a file of their own: `nearest` is `nearest_avx2`, say."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith(f"{__name__}.") and not name.endswith(f"_{VECTOR_LEVEL}"):
            return find_spec(f"{name}_{VECTOR_LEVEL}")
        return None


sys.meta_path.append(_VectorLevelFinder)
