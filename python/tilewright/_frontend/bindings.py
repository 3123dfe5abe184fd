"""The names that a syntax tree binds and mentions."""

import ast
from collections.abc import Iterable, Iterator

_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


def walk_scope(nodes: Iterable[ast.AST], stop: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Every node under these, without entering an inner scope or a node of a `stop` type."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS, *stop)):
            pending.extend(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add(imported_name(node))
    return sorted(names)


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def only_augmented_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Those that are bound by `+=` and its like, and in no other way."""
    scope = list(walk_scope(nodes))
    targets = {node.target for node in scope if isinstance(node, ast.AugAssign)}
    others = [node for node in scope if isinstance(node, ast.Name) and node not in targets]
    return set(bound_names(targets)) - set(bound_names(others))


def mentioned_names(node: ast.AST) -> list[str]:
    return sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)})
