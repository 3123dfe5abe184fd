"""Stands in for `cupy.random`: NumPy's distributions, each of which also takes a `dtype`."""

from typing import Any

import numpy as np

from tilewright._host.cupy._array import to_device


class _Distributions:
    def __init__(self, source: object) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        draw = getattr(super().__getattribute__("_source"), name)
        if not callable(draw):
            return draw

        def draw_on_device(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
            if dtype is not None and name in ("randint", "integers"):
                kwargs["dtype"] = dtype
            values = draw(*args, **kwargs)
            return None if values is None else to_device(np.asarray(values, dtype))

        return draw_on_device


class Generator(_Distributions):
    pass


class RandomState(_Distributions):
    def __init__(self, seed: Any = None) -> None:
        super().__init__(np.random.RandomState(seed))


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(np.random.default_rng(seed))


# Apart from NumPy's global state, so that seeding one library leaves the other alone.
_global_state = RandomState()


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(np.random.RandomState, name):
        raise AttributeError(f"Tilewright's stand-in for cupy.random has no attribute {name!r}")
    return getattr(_global_state, name)
