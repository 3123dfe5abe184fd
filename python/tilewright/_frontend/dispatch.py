"""Keeps a kernel's compiled versions, each with the guards under which it is right."""

import weakref
from collections.abc import Hashable
from typing import Any

from tilewright import _native
from tilewright._frontend import keys, recording, state
from tilewright._frontend.guards import Guards

# For one signature. A global that takes more values than this in turn is compiled for each time.
_MAX_VERSIONS = 16


class Dispatcher(_native.Dispatcher):
    def _specialize(self, arguments: tuple[Any, ...]) -> Any:
        """An Executable, or a function of the tuple of arguments."""
        raise NotImplementedError

    def _add_version(self, key: Hashable, arguments: tuple[Any, ...], objects: list[Any]) -> Any:
        guards, versions = Guards(objects), self._versions
        with recording.paused(), state.recording(guards):
            executable = self._specialize(arguments)
        finished = guards.finish()

        def drop(dead: object) -> None:
            kept = tuple(version for version in versions.pop(key, ()) if version[0] is not finished)
            if kept:
                versions[key] = kept

        # The key has these objects' addresses, which others may take once they have died.
        named = [x for x in objects if keys.is_keyed_by_address(x)]
        anchors = [
            weakref.ref(x, drop) if type(x).__weakrefoffset__ else x
            for x in (*named, *(needed() for needed in guards.needed))
            if type(x).__weakrefoffset__ or not keys.is_python_class(type(x))
        ]
        versions[key] = ((finished, executable, anchors), *versions.get(key, ()))[:_MAX_VERSIONS]
        return executable
