"""How accesses are ordered between blocks."""

from enum import Enum


class MemoryOrder(Enum):
    """What an access orders, as in C11. WEAK is a plain access."""

    WEAK = "weak"
    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"


class MemoryScope(Enum):
    """Who takes part in an ordering. On a CPU every thread does."""

    NONE = "none"
    BLOCK = "block"
    DEVICE = "device"
    SYS = "sys"
