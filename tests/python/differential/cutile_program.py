"""cuTile source text as a kernel, and as a program for the harness."""

import math
from dataclasses import dataclass

import numpy as np
from tilewright import cutile as ct

from .harness import Program
from .memory import bind
from .sources import kernel_from_source


def cutile_kernel(source):
    return kernel_from_source(source, ct=ct, math=math)


@dataclass
class Kernel:
    """A launch of the function named `kernel` in the source."""

    name: str
    source: str
    grid: tuple[int, ...]
    buffers: list[np.ndarray]
    arguments: list  # a View or a number for each parameter

    def program(self):
        source = f"{self.source}# grid {self.grid}"
        try:
            function = cutile_kernel(source)._build(bind(self.arguments, self.buffers)).function
        except Exception as error:
            error.add_note(f"in {self.name}:\n{source}")
            raise
        arguments = [*self.arguments, *(*self.grid, 1, 1)[:3]]
        return Program(self.name, source, function, self.buffers, arguments)
