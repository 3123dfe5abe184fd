"""Scripts in a directory of their own, run in fresh processes."""

import os
import subprocess
import sys
import textwrap

import pytest


class Project:
    """A directory of scripts, on a machine with no GPU."""

    def __init__(self, directory):
        self.directory = directory

    def write(self, name, source):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))

    def python(self, *arguments, **variables):
        # Where the package is not installed, the inherited path is what finds it.
        if "PYTHONPATH" in variables.keys() & os.environ.keys():
            variables["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=self.directory,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | variables,
            input="a line of input\n",
            capture_output=True,
            text=True,
            check=False,
        )

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self.directory,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **variables):
        return self.python("-m", "tilewright", "run", *arguments, **variables)

    def run_source(self, source, *options, **variables):
        self.write("script.py", source)
        return self.run(*options, "script.py", **variables)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
