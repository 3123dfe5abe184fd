"""TIK: operators that manage an Ascend core's buffers and instructions by hand. See docs/tik.md."""

from tilewright._debugger.session import Stop
from tilewright.tik import _program, para_check, platform
from tilewright.tik._build import kernel_name_for
from tilewright.tik._errors import TikError, TikWarning
from tilewright.tik._expr import Expr, negate
from tilewright.tik._expr import all_of as all
from tilewright.tik._expr import any_of as any
from tilewright.tik._expr import maximum as max
from tilewright.tik._expr import minimum as min
from tilewright.tik._scalar import InputScalar, Scalar, ScalarArray
from tilewright.tik._tensor import Tensor
from tilewright.tik._tik import Dprofile, Tik

scope_gm = _program.GM
scope_ubuf = _program.UB
scope_cbuf = _program.L1
scope_ca = _program.L0A
scope_cb = _program.L0B
scope_cc = scope_cbuf_out = _program.L0C

__all__ = [
    "Dprofile",
    "Expr",
    "InputScalar",
    "Scalar",
    "ScalarArray",
    "Stop",
    "Tensor",
    "Tik",
    "TikError",
    "TikWarning",
    "all",
    "any",
    "kernel_name_for",
    "max",
    "min",
    "negate",
    "para_check",
    "platform",
    "scope_ca",
    "scope_cb",
    "scope_cbuf",
    "scope_cbuf_out",
    "scope_cc",
    "scope_gm",
    "scope_ubuf",
]
