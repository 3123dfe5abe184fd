"""The chip that operators are written for. This is `tbe.common.platform` and `te.platform`."""

import re
from typing import Any

from tilewright._chips import find_chip
from tilewright.tik import _program
from tilewright.tik._errors import TikError
from tilewright.tik._support import is_supported as _is_supported
from tilewright.tik._target import current as _target

SOC_VERSION, AICORE_TYPE, CORE_NUM = "SOC_VERSION", "AICORE_TYPE", "CORE_NUM"
UB_SIZE, L1_SIZE, L2_SIZE = "UB_SIZE", "L1_SIZE", "L2_SIZE"
L0A_SIZE, L0B_SIZE, L0C_SIZE = "L0A_SIZE", "L0B_SIZE", "L0C_SIZE"

scope_gm, scope_ubuf, scope_cbuf = _program.GM, _program.UB, _program.L1
scope_ca, scope_cb, scope_cc = _program.L0A, _program.L0B, _program.L0C


def set_current_compile_soc_info(soc_version: str, core_type: str | None = "AiCore") -> None:
    """Choose the chip whose limits and instructions apply from now on."""
    if core_type not in (None, "", "AiCore", "VectorCore"):
        raise TikError(f"core_type must be 'AiCore' or 'VectorCore', not {core_type!r}")
    try:
        _target.chip = find_chip(soc_version)
    except ValueError as error:
        raise TikError(str(error)) from None
    _target.soc_version, _target.core_type = soc_version, core_type or "AiCore"


te_set_version = set_current_compile_soc_info


def get_soc_spec(key: str) -> Any:
    """A fact about the chip, by one of this module's constants. Sizes are in bytes."""
    chip = _target.chip
    vector_cores = chip.vector_cores if _target.core_type == "VectorCore" else 0
    facts = {
        SOC_VERSION: _target.soc_version,
        AICORE_TYPE: _target.core_type,
        CORE_NUM: vector_cores or chip.cores,
        UB_SIZE: chip.ub,
        L1_SIZE: chip.l1,
        L2_SIZE: chip.l2,
        L0A_SIZE: chip.l0a,
        L0B_SIZE: chip.l0b,
        L0C_SIZE: chip.l0c,
    }
    if key not in facts:
        raise TikError(f"there is no key {key!r}; the keys are {', '.join(facts)}")
    return facts[key]


def te_set_l2_mode(mode: int) -> None:
    """Accepted and ignored: the host's caches look after themselves."""


def get_bit_len(dtype: str) -> int:
    """The bits in an element of the named type."""
    digits = re.fullmatch(r"[a-z]+(\d+)", "int8" if dtype == "bool" else dtype)
    if not digits:
        raise TikError(f"there is no dtype {dtype!r}")
    return int(digits[1])


def api_check_support(name: str, dtype: str = "") -> bool:
    """Whether the chip has an instruction, such as "tik.vdiv", for a type, such as "float32"."""
    return _is_supported(name.removeprefix("tik."), dtype, _target.chip)
