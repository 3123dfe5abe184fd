"""`tilewright check` and `tilewright debug`."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import NoReturn

from tilewright._chips import find_chip


def _chip(name: str) -> str:
    try:
        find_chip(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return name


def add_checker_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nan", action="store_true", help="find the ops that make stored NaNs")
    parser.add_argument(
        "--chip", type=_chip, help="find tiles too large for this Ascend chip, such as 910B"
    )


def _turn_on(options: argparse.Namespace, **settings: object) -> None:
    settings |= {"nan": options.nan, "chip": options.chip}
    os.environ["TILEWRIGHT_TOOL"] = json.dumps(settings)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the interpreter needs arrays in host memory


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def check(options: argparse.Namespace, command: list[str]) -> NoReturn:
    with tempfile.NamedTemporaryFile("r", prefix="tilewright-") as tally:
        _turn_on(options, tally=tally.name)
        with subprocess.Popen(command) as program:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal tells the program too
            signal.signal(signal.SIGTERM, lambda *_: program.terminate())
        kinds = [json.loads(entry)[0] for entry in set(tally)]
    findings, kernels = kinds.count("finding"), kinds.count("kernel")
    summary = f"{_counted(findings, 'finding')} in {_counted(kernels, 'kernel')}"
    print(f"tilewright check: {summary if kernels else 'no kernel ran'}", file=sys.stderr)
    status = program.returncode
    sys.exit(1 if findings else status if status >= 0 else 128 - status)


def debug(options: argparse.Namespace, command: list[str]) -> NoReturn:
    _turn_on(options, stops_first=not options.runs_on)
    os.execv(command[0], command)
