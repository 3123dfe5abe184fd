"""Ends of messages that point to what the user may have meant."""

import difflib
from typing import Any


def similar_attribute(owner: Any, name: str) -> str:
    similar = difflib.get_close_matches(
        name, [n for n in dir(owner) if n[0] != "_"], n=1, cutoff=0.75
    )
    return f"; did you mean {similar[0]}?" if similar else ""
