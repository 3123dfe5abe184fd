"""A person at a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path


def line_of(file, text):
    lines = Path(file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


class Terminal:
    def __init__(self, prompt, *arguments):
        self._prompt = prompt.encode()
        self._screen, keyboard = pty.openpty()
        self._process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=keyboard,
            stdout=keyboard,
            stderr=keyboard,
            env=os.environ | {"TERM": "dumb"},
        )
        os.close(keyboard)
        self.greeting = self._read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._screen)

    def type(self, line):
        """What is shown after the echo of the line, up to the next prompt or the end."""
        return self.press(f"{line}\n").partition("\n")[2].lstrip()

    def press(self, keys):
        os.write(self._screen, keys.encode())
        return self._read()

    def status(self):
        return self._process.wait(60)

    def _read(self):
        shown = b""
        while not shown.endswith(self._prompt):
            assert select.select([self._screen], [], [], 60)[0], shown
            try:
                shown += os.read(self._screen, 4096)
            except OSError:  # the process has ended
                break
        return shown.removesuffix(self._prompt).decode().replace("\r", "").rstrip()
