"""TIK's element types. Inside the package they go by their names in the IR."""

from functools import cache

from tilewright._chips import Generation
from tilewright._frontend import elements
from tilewright.tik._errors import TikError

BLOCK_BYTES = 32
REPEAT_BYTES = 256

NAMES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
}
_BY_NAME = {name: dtype for dtype, name in NAMES.items()}

# The types that an instruction takes, each with the first chips that have it.
Dtypes = dict[str, Generation]


def named(name: object) -> str:
    if str(name) not in _BY_NAME:
        raise TikError(f"there is no dtype {name!r}; the dtypes are {', '.join(_BY_NAME)}")
    return _BY_NAME[str(name)]


@cache
def size_of(dtype: str) -> int:
    return elements.bits(dtype) // 8


@cache
def per_block(dtype: str) -> int:
    return BLOCK_BYTES // size_of(dtype)


@cache
def per_repeat(*dtypes: str) -> int:
    """The lanes of an instruction on operands of these types."""
    return REPEAT_BYTES // max(map(size_of, dtypes))


def everywhere(dtypes: str) -> Dtypes:
    return since(Generation.ASCEND_310, dtypes)


def since(generation: Generation, dtypes: str) -> Dtypes:
    return dict.fromkeys(dtypes.split(), generation)


ALL = everywhere(" ".join(NAMES))
FLOATS = everywhere("f16 f32")
