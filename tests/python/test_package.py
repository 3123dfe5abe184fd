"""What the package promises of all its public names."""

import inspect
import pkgutil
from importlib import import_module

import tilewright


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not found.name.startswith("_") and found.name != "jax":  # which refuses to be imported
            yield from public_modules(import_module(f"{package.__name__}.{found.name}"))


def public_members(owner):
    names = getattr(owner, "__all__", None) or dir(owner)
    for name in (name for name in names if not name.startswith("_")):
        member = getattr(owner, name, None)
        is_ours = str(getattr(member, "__module__", "")).startswith("tilewright")
        if is_ours and (inspect.isroutine(member) or inspect.isclass(member)):
            yield name, member


def test_every_public_function_and_class_has_a_docstring():
    public = {}
    for module in public_modules(tilewright):
        for name, member in public_members(module):
            public[f"{module.__name__}.{name}"] = member
            for method_name, method in public_members(member) if inspect.isclass(member) else ():
                public[f"{module.__name__}.{name}.{method_name}"] = method
    assert {"tilewright.export", "tilewright.cutile.mma", "tilewright.tik.Tik.vadd"} <= set(public)
    assert [name for name, member in public.items() if not inspect.getdoc(member)] == []
