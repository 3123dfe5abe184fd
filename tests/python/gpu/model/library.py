"""A shared library whose functions are the methods of a Python object."""

import ctypes
import inspect
import subprocess
import traceback


def exported(method):
    """The annotations are the C function's types. It returns an int unless it says otherwise."""
    method.is_exported = True
    return method


class Failure(Exception):
    """Makes the C function return this result."""


class Library:
    """Records each call in `calls`, and fails those that `failures` gives a result for."""

    def __init__(self, path, without=()):
        self.path = path
        self.calls, self.failures, self.bugs = [], {}, []
        methods = {
            name: method
            for name, method in inspect.getmembers(self, inspect.ismethod)
            if hasattr(method, "is_exported") and name not in without
        }
        self._callbacks = {name: self._callback(name, method) for name, method in methods.items()}
        source = "".join(
            f"static void *find_{name}(void) {{ "
            f"return (void *){ctypes.cast(callback, ctypes.c_void_p).value}; }}\n"
            f'void {name}(void) __attribute__((ifunc("find_{name}")));\n'
            for name, callback in self._callbacks.items()
        )
        command = ["gcc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)

    def _callback(self, name, method):
        def call(*arguments):
            self.calls.append((name, *arguments))
            try:
                return self.failures.get(name) or method(*arguments) or 0
            except Failure as failure:
                return failure.args[0]
            except Exception:
                self.bugs.append(traceback.format_exc())
                return 999

        types = dict(method.__annotations__)
        return ctypes.CFUNCTYPE(types.pop("return", ctypes.c_int), *types.values())(call)

    def calls_of(self, name):
        return [call[1:] for call in self.calls if call[0] == name]

    def reset(self):
        """Also reports any call that broke the rules of the real library."""
        bugs, self.calls, self.failures, self.bugs = self.bugs, [], {}, []
        assert not bugs, "\n".join(bugs)
