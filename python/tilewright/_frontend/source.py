"""Finds a function's syntax tree and annotations."""

import ast
import linecache
import sys
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
from types import CodeType, FunctionType
from typing import Any

from tilewright._frontend.errors import SyntaxMistake

Definition = ast.FunctionDef | ast.Lambda
_TIMED_CELL = "<timed exec>"


def lines_of(function: FunctionType) -> list[str]:
    """The text of the function's file: as it is now, unless the function is from before an edit."""
    if function.__code__.co_filename == _TIMED_CELL and "get_ipython" in function.__globals__:
        _move_to_own_cell(function)
    file = function.__code__.co_filename
    earlier, entry = linecache.getlines(file, function.__globals__), linecache.cache.get(file)
    linecache.checkcache(file)
    if entry and file not in linecache.cache and function.__code__ in _compiled("".join(earlier)):
        linecache.cache[file] = entry
    return linecache.getlines(file, function.__globals__)


def _move_to_own_cell(function: FunctionType) -> None:
    """IPython gives all cells under %%time one name, and keeps their text only in its history."""
    code, shell = function.__code__, function.__globals__["get_ipython"]()
    for number, cell in reversed(list(enumerate(shell.history_manager.input_hist_raw))):
        if "%%time" in cell:
            text = shell.transform_cell(cell.partition("%%time")[2].partition("\n")[2])
            if code in _compiled(text, shell.compile.flags):
                function.__code__ = code.replace(co_filename=shell.compile.cache(text, number))
                return


@lru_cache(maxsize=32)
def _compiled(text: str, flags: int = 0) -> list[CodeType]:
    """The code of the text and of every function in it."""
    found = []
    with suppress(SyntaxError):
        found.append(compile(text, "", "exec", flags, dont_inherit=True))
    for code in found:
        found.extend(item for item in code.co_consts if isinstance(item, CodeType))
    return found


def annotation_of(parameter: Parameter, function: FunctionType) -> Any:
    """Call it while the function is being decorated, when the names in a string are in scope."""
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    caller = sys._getframe()
    while caller.f_back and caller.f_globals is not function.__globals__:
        caller = caller.f_back
    try:
        return eval(parameter.annotation, function.__globals__, dict(caller.f_locals))
    except NameError:  # one that is imported only for type checkers
        return parameter.empty


def definition_of(function: FunctionType, lines: list[str] | None = None) -> Definition:
    lines = lines or lines_of(function)
    code = function.__code__
    found = [
        node
        for node in _definitions("".join(lines)).get((code.co_name, code.co_firstlineno), [])
        if isinstance(node, ast.FunctionDef) or _holds(node.body, code)
    ]
    if not found:
        cause = "has changed since it was loaded" if lines else "is not a file that can be read"
        raise SyntaxMistake(
            f"cannot find the source of {function.__name__}(): {code.co_filename} {cause}"
        )
    return found[-1]


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        tree = ast.parse(text)
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _holds(body: ast.expr, code: CodeType) -> bool:
    """Tells the lambdas on one line apart."""
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return all(
        start <= (line, column) < end
        for line, _, column, end_column in code.co_positions()
        if line and column and end_column
    )


def body_of(definition: Definition) -> list[ast.stmt]:
    if isinstance(definition, ast.Lambda):
        return [ast.copy_location(ast.Return(definition.body), definition.body)]
    return definition.body
