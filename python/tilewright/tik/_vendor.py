"""The packages `tbe`, `te` and `topi`, as far as TIK operators import them.

This one module answers to all three names, since operators mix the old spellings and the new.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any, NoReturn

import tilewright.tik
from tilewright._chips import Generation
from tilewright.tik import _dtypes, _target, para_check
from tilewright.tik import platform as _platform
from tilewright.tik._errors import TikError

_ROOTS = ("tbe", "te", "topi")
_compile_info: dict[str, Any] = {}


def _ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def _reduce_mul(shape: Sequence[Any]) -> Any:
    return math.prod(shape)


def _register_operator(name: str, pattern: str | None = None) -> Callable[[Any], Any]:
    """There is no graph compiler to register with: an operator is called directly."""
    return lambda operator: operator


def _product_version() -> str:
    is_mini = _target.current.chip.generation is Generation.ASCEND_310
    return "mini" if is_mini else "cloud"


def _raise_runtime_error(details: Any, *more: Any) -> NoReturn:
    raise TikError(" ".join(map(str, (details, *more))))


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


_OP = {
    "register_operator": _register_operator,
    "add_compile_info": _compile_info.__setitem__,
    "get_compile_info": _compile_info.copy,
}
_TIK_UTIL = {
    "ceil_div": _ceil_div,
    "reduce_mul": _reduce_mul,
    "DTYPE_SIZE": {name: _dtypes.size_of(dtype) for dtype, name in _dtypes.NAMES.items()},
}
_TOPI_UTIL = _public(para_check) | {
    "get_product_version": _product_version,
    "VERSION_MINI": "mini",
    "VERSION_CLOUD": "cloud",
}
_ERRORS = {"raise_runtime_error": _raise_runtime_error, "get_error_message": str}

# What each module under a root holds. Parents that are not listed are empty.
_MODULES: dict[str, dict[str, Any]] = {
    "tik": _public(tilewright.tik),
    "tik.common.util": _TIK_UTIL,
    **{
        f"{parent}{child}": _public(_platform)
        for parent in ("platform", "common.platform")
        for child in ("", ".platform_info", ".cce_conf")
    },
    **dict.fromkeys(("utils.para_check", "common.utils.para_check"), _public(para_check)),
    **dict.fromkeys(("cce.util", "tvm.topi.cce.util"), _TOPI_UTIL),
    "utils.error_manager": _ERRORS,
    "op": _OP,
    "lang.dynamic": {},
}


@functools.cache
def _module(path: str) -> ModuleType:
    if not path:
        return sys.modules[__name__]
    module = module_from_spec(ModuleSpec(f"tbe.{path}", None, is_package=True))
    vars(module).update(_MODULES.get(path, {}))
    parent, _, name = path.rpartition(".")
    setattr(_module(parent), name, module)
    sys.modules.update({f"{root}.{path}": module for root in _ROOTS})
    return module


__path__: list[str] = []
for _path in _MODULES:
    _module(_path)
