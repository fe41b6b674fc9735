"""Values as JSON and plain arrays: a scalar as it is, anything else as {its kind: its parts}."""

from typing import Any

import numpy as np

from birch._summary.features import ClusterFeatures, check_table
from birch._summary.tree import CFTree

Arrays = dict[str, np.ndarray]

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_MT19937_WORDS, _PHILOX_WORDS = 624, 4


def encode(value: Any, arrays: Arrays, resumable: bool) -> Any:
    """Return JSON for a value, and add the arrays that it names."""

    def parts(value: Any) -> Any:
        return encode(value, arrays, resumable)

    match value:
        case np.floating():
            return float(value)
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return {"dict": {key: parts(item) for key, item in value.items()}}
        case CFTree():
            return {"tree": parts(value._state(resumable))}
        case ClusterFeatures():
            return {"features": parts(value.__getstate__())}
        case np.random.RandomState():
            state = value.get_state(legacy=False)
            if state["bit_generator"] in _BIT_GENERATORS:
                return {"random_state": parts(state)}
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.ndim == 1 and all(isinstance(item, str) for item in array):
        return {"names": array.tolist()}
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"This model holds a {type(value).__name__}, and birch's files hold no code. "
            "Use pickle, or save the model's tree_ alone."
        )
    name = f"array{len(arrays)}"
    arrays[name] = array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)
    return {"array": name}


def decode(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, parts)] = value.items()
    match kind:
        case "dict":
            return {key: decode(item, arrays) for key, item in parts.items()}
        case "array":
            return arrays[parts].astype(arrays[parts].dtype.newbyteorder("="), order="C")
        case "names":
            return np.array([str(name) for name in parts], dtype=object)
        case "tree":
            tree = CFTree.__new__(CFTree)
            tree.__setstate__(decode(parts, arrays))
            return tree
        case "features":
            state = decode(parts, arrays)
            layout = int(state["n_features"]), state["covariance"]
            return ClusterFeatures._wrap(check_table(state["table"], *layout), *layout)
        case "random_state":
            return _decode_random_state(decode(parts, arrays))
    raise ValueError(f"{kind!r} is not a known kind of value.")


def _decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    name = _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])]
    # NumPy does not check these positions, and would read past its buffers.
    is_in_range = 0 <= state.get("buffer_pos", 0) <= _PHILOX_WORDS and (
        name != "MT19937"
        or 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == _MT19937_WORDS
    )
    if not is_in_range:
        raise ValueError("the random state is out of range.")
    rng = np.random.RandomState(getattr(np.random, name)())
    rng.set_state(state)
    return rng
