"""Evaluates the user's Python over a kernel's variables."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_PRESENT = "__present__"


class _Presenting(ast.NodeTransformer):
    """Wraps every look-up, so that `self.tiles[0]` is shown as readily as a plain name."""

    def _wrapped(self, node: ast.Name | ast.Attribute | ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return ast.Call(ast.Name(_PRESENT, ast.Load()), [node], [])

    visit_Name = visit_Attribute = visit_Subscript = _wrapped


def evaluate(expression: str, variables: Mapping[str, Any], present: Callable[[Any], Any]) -> Any:
    tree = _Presenting().visit(ast.parse(expression.strip(), "<expression>", "eval"))
    code = compile(ast.fix_missing_locations(tree), "<expression>", "eval")
    # As globals, since a comprehension cannot see the locals of eval.
    return eval(code, {"np": np, **variables, _PRESENT: present})
