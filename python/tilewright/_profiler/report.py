"""A profile as a person reads it."""

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tilewright._frontend.errors import Position
from tilewright._machine import limits
from tilewright._profiler.results import KernelProfile, Profile
from tilewright._units import duration


def _rate(amount: float, seconds: float, limit: float) -> str:
    rate = amount / seconds
    return f"{rate / 1e9:.1f} ({rate / limit:4.0%})" if amount else "-"


def _remarks(kernel: KernelProfile) -> list[Text]:
    lines = []
    for text, file, line in kernel.remarks:
        lines.append(Text.assemble("\n", (kernel.name, "bold"), f": {text}", overflow="ignore"))
        if file:
            lines.append(Text(str(Position(file, line)), no_wrap=True, overflow="ignore"))
    return lines


def report(profile: Profile) -> RenderableType:
    if not profile.kernels:
        return Text("No compiled kernel ran on the CPU.")
    peak, bandwidth = limits()
    figures = "Calls", "Compile", "Run", "Each call", "GFLOP/s", "GB/s"
    table = Table(
        Column("Kernel", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in figures),
        box=None,
        pad_edge=False,
    )
    kernels = sorted(profile.kernels.values(), key=lambda kernel: -kernel.run_seconds)
    for kernel in kernels:
        times = kernel.compile_seconds, kernel.run_seconds, kernel.run_seconds / kernel.calls
        table.add_row(
            Text(kernel.name),
            str(kernel.calls),
            *map(duration, times),
            _rate(kernel.operations, kernel.run_seconds, peak),
            _rate(kernel.bytes, kernel.run_seconds, bandwidth),
        )
    note = (
        f"This machine reaches {peak / 1e9:.0f} GFLOP/s, and {bandwidth / 1e9:.0f} GB/s of memory."
    )
    return Group(table, Text(note, "dim"), *(line for k in kernels for line in _remarks(k)))
