"""The package's modules form layers."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest
from tilewright import tik


def imported_by(source, modules):
    """Counts imports in functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), tik.__name__)
            names = (f"{origin}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else origin for name in names)


def in_layers(files):
    modules = {f"{tik.__name__}.{stem}".removesuffix(".__init__"): files[stem] for stem in files}
    graph = {name: set(imported_by(text, modules)) & set(modules) for name, text in modules.items()}
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_no_import_cycles():
    files = {path.stem: path.read_text("utf-8") for path in Path(tik.__file__).parent.glob("*.py")}
    order = in_layers(files)
    assert order.index("tilewright.tik._expr") < order.index("tilewright.tik")


@pytest.mark.parametrize(
    "back",
    [
        "def f():\n    from tilewright.tik import a",
        "if TYPE_CHECKING:\n    from .a import A",
        "import tilewright.tik.a",
        "from tilewright.tik import A",
    ],
)
def test_hidden_cycles_are_found(back):
    with pytest.raises(graphlib.CycleError):
        in_layers({"__init__": "from .a import A", "a": "from tilewright.tik import b", "b": back})
