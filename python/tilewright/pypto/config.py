"""Tile shapes, and the scopes that hold them."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

from tilewright import _native
from tilewright._frontend import builder, calls
from tilewright._frontend.errors import ValueMistake
from tilewright.pypto._context import kernel_builder
from tilewright.pypto._errors import ProgramError

__all__ = [
    "CubeTile",
    "get_cube_tile_shapes",
    "get_vec_tile_shapes",
    "options",
    "set_cube_tile_shapes",
    "set_options",
    "set_vec_tile_shapes",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Sizes = tuple[int, ...]
_Cube = tuple[_Sizes, _Sizes, _Sizes, bool]
_LARGEST_SIZE = 1 << 30
# What the getters report while the compiler chooses.
_DEFAULT_CUBE: _Cube = ((96, 192), (256, 256, 256), (64, 256), False)
_DEFAULT_VECTOR = (8, 1024)


class _Settings(NamedTuple):
    """Each is empty until it is set."""

    cube: _Cube | tuple[()] = ()
    vector: _Sizes = ()


class _Scope(NamedTuple):
    changes: dict[str, Any]
    outer: "_Scope | None"


_global_changes: dict[str, Any] = {}
# Never changed in place, since a thread's or a task's context may start as a copy of another's.
_scope: ContextVar[_Scope] = ContextVar("scope", default=_Scope({}, None))  # noqa: B039


def _in_force() -> _Settings:
    return _Settings(**_global_changes | _scope.get().changes)


def _change(changes: dict[str, Any]) -> None:
    scope = _scope.get()
    _scope.set(_Scope(scope.changes | changes, scope.outer))


def _open_scope(changes: dict[str, Any]) -> None:
    _scope.set(_Scope(_scope.get().changes | changes, _scope.get()))


def _close_scope() -> None:
    _scope.set(_scope.get().outer or _scope.get())


@contextmanager
def _scoped(changes: dict[str, Any]) -> Iterator[None]:
    _open_scope(changes)
    try:
        yield
    finally:
        _close_scope()


def _refuse(message: str) -> NoReturn:
    raise ValueMistake(message) if builder.is_building() else ProgramError(message)


def _sizes(what: str, given: Any, counts: Sequence[int]) -> _Sizes:
    if not isinstance(given, list | tuple) or len(given) not in counts:
        wanted = " or ".join(map(str, counts)) if len(counts) < 3 else f"1 to {counts[-1]}"
        _refuse(f"{what} must have {wanted} entries, not {given!r}")
    if any(isinstance(size, bool) or not hasattr(size, "__index__") for size in given):
        _refuse(f"{what} must hold integers, not {given!r}")
    sizes = tuple(map(operator.index, given))
    if not all(1 <= size <= _LARGEST_SIZE for size in sizes):
        _refuse(f"each size in {what} must be from 1 to 2^30, not {list(sizes)}")
    return sizes


def _checked_cube(m: Any, k: Any, n: Any, enable_split_k: Any = False) -> _Cube:
    depths = _sizes("the cube tile's k", k, (2, 3))
    return (
        _sizes("the cube tile's m", m, (2,)),
        (*depths, depths[1])[:3],
        _sizes("the cube tile's n", n, (2,)),
        bool(enable_split_k),
    )


class CubeTile:
    """The tile sizes of a matrix product: for each axis, the L0 size and then the L1 size."""

    def __init__(
        self, m: Sequence[int], k: Sequence[int], n: Sequence[int], enable_split_k: bool = False
    ) -> None:
        *sizes, self.enableSplitK = _checked_cube(m, k, n, enable_split_k)
        self.m, self.k, self.n = map(list, sizes)

    def impl(self) -> Self:
        """The native tile, which here is this object."""
        return self

    def valid(self) -> bool:
        """Whether the sizes, which may have been changed since, can be used."""
        try:
            _checked_cube(self.m, self.k, self.n)
        except (ValueMistake, ProgramError):
            return False
        return True

    def ToString(self) -> str:
        """The sizes and the flag, as text."""
        return f"CubeTile(m={self.m}, k={self.k}, n={self.n}, enable_split_k={self.enableSplitK})"

    __repr__ = ToString


def _changes(cube: Any, vector: Any) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if isinstance(cube, CubeTile):
        cube = cube.m, cube.k, cube.n, cube.enableSplitK
    if cube is not None:
        if not isinstance(cube, list | tuple) or len(cube) not in (3, 4):
            _refuse(f"cube_tile_shapes must be [m, k, n, enable_split_k], not {cube!r}")
        changes["cube"] = _checked_cube(*cube)
    if vector is not None:
        changes["vector"] = _sizes("the vector tile", vector, range(1, _native.MAX_RANK + 1))
    return changes


def set_cube_tile_shapes(
    m: Sequence[int], k: Sequence[int], n: Sequence[int], enable_split_k: bool = False
) -> None:
    """Set the tiles of the matrix products that follow in this scope. See `CubeTile`."""
    _change(_changes((m, k, n, enable_split_k), None))


def get_cube_tile_shapes() -> tuple[list[int], list[int], list[int], bool]:
    """(m, k, n, enable_split_k) as now in force. k has three entries."""
    m, k, n, enable_split_k = _in_force().cube or _DEFAULT_CUBE
    return list(m), list(k), list(n), enable_split_k


def set_vec_tile_shapes(*sizes: int) -> None:
    """Set the tile, one size an axis, of the other ops that follow in this scope."""
    _change(_changes(None, sizes))


def get_vec_tile_shapes() -> list[int]:
    """The vector tile now in force."""
    return list(_in_force().vector or _DEFAULT_VECTOR)


def set_options(*, cube_tile_shapes: Any = None, vec_tile_shapes: Any = None) -> None:
    """Set tile shapes for every thread or, inside a kernel or `options`, until that ends."""
    changes = _changes(cube_tile_shapes, vec_tile_shapes)
    scope = _scope.get()
    if scope.outer:
        _change(changes)
    else:
        _global_changes.update(changes)
        _scope.set(_Scope({k: v for k, v in scope.changes.items() if k not in changes}, None))


class options:
    """A scope for tile shapes, as a context manager or a decorator. `name` is only a label."""

    def __init__(
        self, name: str = "", *, cube_tile_shapes: Any = None, vec_tile_shapes: Any = None
    ) -> None:
        self.name = name
        self._changes = _changes(cube_tile_shapes, vec_tile_shapes)

    def __enter__(self) -> Self:
        _open_scope(self._changes)
        return self

    def __exit__(self, *exception: object) -> None:
        _close_scope()

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function, updated=())
        def scoped(*args: Any, **kwargs: Any) -> Any:
            with self:
                if builder.is_building():
                    return calls.call(function, args, kwargs, kernel_builder().frame)
                return function(*args, **kwargs)

        scoped._options = self  # type: ignore[attr-defined]
        return scoped  # type: ignore[return-value]
