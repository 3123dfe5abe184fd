"""What a kernel's author is told beyond the errors that its ops raise."""

import ast
import warnings
from typing import Any

from tilewright._frontend import bindings, source
from tilewright.pypto._tensor import Tensor


def note_sizes(failure: Exception, arguments: dict[str, Any]) -> None:
    """The message of a check at run time was written before they were known."""
    sizes = ", ".join(
        f"{name} has shape {list(x.shape)}" if getattr(x, "ndim", 0) else f"{name} is {x}"
        for name, x in arguments.items()
        if hasattr(x, "shape") or type(x) is int
    )
    if sizes:
        failure.add_note(f"In this call {sizes}.")


def warn_of_lost_results(
    definition: source.Definition, file: str, arguments: dict[str, Any], has_effect: bool
) -> None:
    """`out = x + 1` is valid Python, and writes nothing."""
    names = [node for node in ast.walk(definition) if isinstance(node, ast.Name)]
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    for node in bindings.walk_scope(source.body_of(definition)):
        for target in node.targets if isinstance(node, ast.Assign) else ():
            name = getattr(target, "id", "")
            if isinstance(arguments.get(name), Tensor) and not (has_effect and name in read):
                message = f"this only rebinds the name {name}; to write to it, use {name}[:] = ..."
                warnings.warn_explicit(message, UserWarning, file, target.lineno)
