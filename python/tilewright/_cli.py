"""The `tilewright` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tilewright import __version__

_STARTUP_DIRECTORY = Path(__file__).parent / "_host" / "startup"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="tilewright", description="Run tile kernels on the machine at hand."
    )
    parser.add_argument("--version", action="version", version=f"tilewright {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _define_run(
        commands.add_parser(
            "run",
            help="run a Python script or module, with its kernels on Tilewright",
            description="Run a script or module as Python would, with its kernels on Tilewright.",
            usage="%(prog)s [-h] [--target {cpu,interp}] (script.py | -m module) [args ...]",
        )
    )
    options = parser.parse_args(argv)
    options.command(options)


def _define_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        choices=["cpu", "interp"],
        help="compile kernels for the CPU (the default) or use the reference interpreter",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module instead of a script"
    )
    parser.add_argument(
        "program",
        nargs=argparse.REMAINDER,
        metavar="script.py [args ...]",
        help="the script or module, then its own arguments",
    )
    parser.set_defaults(command=lambda options: _run(parser, options))


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> NoReturn:
    program: list[str] = options.program
    if program[:1] == ["--"]:
        program = program[1:]
    if not program:
        parser.error("name a script, or a module after -m")
    if not options.is_module and program[0] != "-" and not os.path.exists(program[0]):
        parser.exit(2, f"tilewright: cannot run '{program[0]}': no such file\n")
    if options.target:
        os.environ["TILEWRIGHT_TARGET"] = options.target
    _become_python(["-m" if options.is_module else "--", *program])


def _become_python(arguments: list[str]) -> NoReturn:
    """Let Python itself run the program, so that it and its subprocesses behave as they always do.

    Tilewright gets in through the `sitecustomize` module in the startup directory.
    """
    search_path = [str(_STARTUP_DIRECTORY), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    os.execv(sys.executable, [sys.executable, *arguments])
