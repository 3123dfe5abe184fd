"""Measures Tilewright beside its peers. Run it with `make bench`, on an idle machine."""

import argparse
import os
import re

import memory_cases
import product_cases
import pypto_cases
import tik_cases
import torch
from method import Figure, Wait, measure
from rich.console import Console
from rich.progress import track
from rich.table import Table
from threadpoolctl import threadpool_info, threadpool_limits

CASES = [*product_cases.CASES, *memory_cases.CASES, *pypto_cases.CASES, *tik_cases.CASES]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} us"


def rate(figure: Figure) -> str:
    if figure.flops:
        return f"{figure.flops / figure.seconds / 1e9:.0f} GFLOP/s"
    return f"{figure.bytes / figure.seconds / 1e9:.0f} GB/s" if figure.bytes else ""


def table(figures: list[Figure], threads: int) -> Table:
    shown = Table("Work", "Ours", "Rate", "Peer", "Its time", "Ratio", "Goal", box=None)
    shown.title = f"The peer's time over Tilewright's, with {threads} threads"
    blas = [p["architecture"] for p in threadpool_info() if p["internal_api"] == "openblas"]
    shown.caption = f"PyTorch {torch.__version__}; OpenBLAS kernels: {', '.join(blas) or 'none'}"
    for f in figures:
        ratio = f"[{'green' if f.ratio >= f.case.target else 'red'}]{f.ratio:.2f}"
        times = duration(f.seconds), rate(f), f.peer, duration(f.peer_seconds)
        shown.add_row(f.case.name, *times, ratio, str(f.case.target))
    return shown


def waits_table(waits: list[Wait]) -> Table:
    shown = Table("Work", "Time", "Goal", box=None)
    for wait in waits:
        seconds = wait.measure()
        colour = "green" if seconds <= wait.limit_seconds else "red"
        shown.add_row(wait.name, f"[{colour}]{seconds:.2f} s", f"{wait.limit_seconds} s")
    return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases that match this")
    pattern = parser.parse_args().pattern
    threads = int(os.environ.get("TILEWRIGHT_NUM_THREADS") or len(os.sched_getaffinity(0)))
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    torch.manual_seed(0)
    cases = [case for case in CASES if re.search(pattern, case.name)]
    console = Console(width=120)
    # A bar that redrew itself from a thread would disturb the timings.
    steps = track(cases, "Measuring", auto_refresh=False, console=console, transient=True)
    console.print(table([measure(case) for case in steps], threads))
    if waits := [wait for wait in tik_cases.WAITS if re.search(pattern, wait.name)]:
        console.print(waits_table(waits))
