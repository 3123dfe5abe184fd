"""Runs a program's IR in every way there is, and requires the same bits from each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tilewright import _native

from .memory import bind, same_elements

INSTRUCTION_SETS = _native.instruction_sets()


@dataclass(eq=False)
class Program:
    """A function of any dialect, with data. Whole buffers are compared, so stray writes show."""

    name: str
    source: str  # shown when it fails
    function: _native.Function
    buffers: list[np.ndarray]
    arguments: list  # a View or a number for each parameter

    def run(self, executable):
        buffers = [buffer.copy() for buffer in self.buffers]
        executable(*bind(self.arguments, buffers))
        return buffers

    def interpret(self, function):
        return self.run(*_native.compile(function, target="interp"))

    @cached_property
    def expected(self):
        return self.interpret(self.function)

    def difference(self, buffers):
        """Words for how these results differ from the interpreter's, or None."""
        for index, (found, wanted) in enumerate(zip(buffers, self.expected, strict=True)):
            wrong = np.flatnonzero(~same_elements(found, wanted))
            if wrong.size:
                return (
                    f"{wrong.size} elements of buffer {index} differ: at {wrong[:4]} "
                    f"are {found[wrong[:4]]}, not {wanted[wrong[:4]]}"
                )
        return None

    def report(self, fault):
        arguments = "\n".join(f"# {i}: {argument}" for i, argument in enumerate(self.arguments))
        return f"{self.name}, {fault}\n{self.source}\n{arguments}"


def pass_fault(program):
    """The first pass, for any vector width, whose output the interpreter runs differently."""
    seen = set()
    for isa in INSTRUCTION_SETS:
        try:
            stages = _native.lowering(program.function, isa)
        except _native.Error as error:
            return f"lowering for {isa}: {error}"
        for name, text in stages.items():
            if text in seen:
                continue
            seen.add(text)
            try:
                fault = program.difference(program.interpret(_native.parse(text)))
            except _native.Error as error:
                fault = error
            if fault:
                return f"after {name} for {isa}: {fault}"
    return None


def check_passes(programs):
    require_no_fault(programs, map(pass_fault, programs))


def check_compiled(programs, isa):
    """All the programs share one call of the C compiler."""
    executables = _native.compile(*(p.function for p in programs), target="cpu", isa=isa)
    faults = [p.difference(p.run(e)) for p, e in zip(programs, executables, strict=True)]
    require_no_fault(programs, [fault and f"compiled for {isa}: {fault}" for fault in faults])


def require_no_fault(programs, faults):
    reports = [p.report(fault) for p, fault in zip(programs, faults, strict=True) if fault]
    assert not reports, "\n\n".join(reports)
