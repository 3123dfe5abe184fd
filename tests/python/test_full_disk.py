"""Compiling and exporting on a tiny file system, which runs out at each file in turn."""

import subprocess
import sys
import textwrap

import pytest

IN_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
GROWTHS = [("nr_inodes", 1), ("size", 8 << 10)]

PRELUDE = """
import itertools, os, subprocess
from pathlib import Path
import numpy as np
import tilewright
import tilewright.cutile as ct

disk, roomy = Path("disk").absolute(), Path("roomy").absolute()
disk.mkdir()
roomy.mkdir()
amounts = itertools.count()

def mount(options):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk], check=True)

def growing_disks(resource, step):
    for amount in itertools.count(step, step):
        mount(f"{resource}={amount}")
        yield

@ct.kernel
def add(x, AMOUNT: ct.Constant):
    ct.store(x, 0, ct.load(x, 0, 1) + AMOUNT)

def compile_afresh():
    x, amount = np.ones(1, np.int32), next(amounts)
    ct.launch(None, (1,), add, (x, amount))
    assert x[0] == 1 + amount

def files_in(directory):
    return [path.name for path in directory.rglob("*") if path.name != "kernels-v1"]
"""


@pytest.fixture
def run(project):
    mounting = [*IN_NAMESPACE, "mount", "-t", "tmpfs", "tmpfs", project.directory]
    if subprocess.run(["env", *mounting], capture_output=True, check=False).returncode:
        pytest.skip("needs to mount a file system in a namespace")

    def run(body):
        project.write("script.py", PRELUDE + textwrap.dedent(body))
        command = [*IN_NAMESPACE, sys.executable, "script.py"]
        done = subprocess.run(
            command, cwd=project.directory, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.parametrize("growth", GROWTHS)
def test_full_cache_costs_only_time(run, growth):
    run(f"""
        os.environ.update(TILEWRIGHT_CACHE_DIR=str(disk), TMPDIR=str(roomy))
        for misses, _ in enumerate(growing_disks{growth}):
            compile_afresh()
            assert not files_in(roomy)
            if files_in(disk):
                break
        [entry] = files_in(disk)
        assert entry.endswith(".so") and misses > 3
    """)


def test_read_only_cache_is_still_read(run):
    run("""
        os.environ.update(TILEWRIGHT_CACHE_DIR=str(disk), TMPDIR=str(roomy))
        mount("size=1m")
        compile_afresh()
        subprocess.run(["mount", "-o", "remount,ro,bind", disk], check=True)
        compile_afresh()
        assert len(files_in(disk)) == 1
        os.environ["TMPDIR"] = str(disk)
        ct.launch(None, (1,), ct.kernel(add.__wrapped__), (np.ones(1, np.int32), 0))
    """)


def test_full_temporary_directory_does_not_matter_to_the_cache(run):
    run("""
        os.environ.update(TILEWRIGHT_CACHE_DIR=str(roomy), TMPDIR=str(disk))
        mount("size=4k")
        (disk / "filler").write_bytes(bytes(4096))
        compile_afresh()
    """)


@pytest.mark.parametrize("growth", GROWTHS)
def test_with_no_room_anywhere_the_error_says_so(run, growth):
    run(f"""
        os.environ.update(TILEWRIGHT_CACHE_DIR=str(disk), TMPDIR=str(disk))
        for _ in growing_disks{growth}:
            try:
                compile_afresh()
                break
            except ct.TileCompilerExecutionError as error:
                assert "No space left on device" in str(error), error
                assert not files_in(disk)
    """)


def test_export_that_does_not_fit_leaves_nothing(run):
    run("""
        os.environ["TMPDIR"] = str(roomy)
        for _ in growing_disks("size", 300 << 10):
            try:
                tilewright.export(add, (np.ones(1, np.int32), 1), disk / "add")
                break
            except (OSError, RuntimeError) as error:
                assert "No space left on device" in str(error), error
                assert not files_in(disk)
    """)
