"""Turns a tool on in a process under `tilewright check` or `tilewright debug`."""

import functools
import json
import os

from tilewright._debugger import tools
from tilewright._debugger.findings import Finding
from tilewright._debugger.prompt import Prompt
from tilewright._frontend import attached


def start(settings: str) -> None:
    """`settings` is the JSON that the command put in TILEWRIGHT_TOOL."""
    given = json.loads(settings)
    if "tally" not in given:
        prompt = Prompt(tools.PROMPT, given["stops_first"])
        attached.set_tool(tools.Tool(given["nan"], given["chip"], prompt, announce=tools.show))
        return

    @functools.cache
    def tally(*entry: str) -> None:
        """The command counts over all the processes, however they end."""
        with open(os.open(given["tally"], os.O_WRONLY | os.O_APPEND), "w") as file:
            print(json.dumps(entry), file=file)

    def announce(finding: Finding) -> None:
        tools.show(finding)
        tally("finding", str(finding))

    note_launch = functools.partial(tally, "kernel")
    attached.set_tool(
        tools.Tool(given["nan"], given["chip"], announce=announce, note_launch=note_launch)
    )
