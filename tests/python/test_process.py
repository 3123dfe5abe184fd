"""Launches in a process that forks, is interrupted, runs short of memory or runs for long."""

import signal
import textwrap

import pytest

PRELUDE = """
    import gc, os, resource, sys, threading
    import numpy as np
    import tilewright.cutile as ct
    from tilewright import _native

    @ct.kernel
    def double(x):
        ct.store(x, ct.bid(0), 2 * ct.load(x, ct.bid(0), 1024))

    def launch_on_threads():
        x, shared = np.ones(2**20, np.float32), _native.shared_loop_count()
        ct.launch(None, (1024,), double, (x,))
        assert (x == 2).all() and _native.shared_loop_count() > shared

    def kilobytes(field):
        [line] = (line for line in open("/proc/self/status") if line.startswith(field))
        return int(line.split()[1])
"""


def write(project, source):
    project.write("script.py", textwrap.dedent(PRELUDE) + textwrap.dedent(source))


def output(project, source):
    write(project, source)
    done = project.python("script.py")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("with_pytorch", [False, True])
def test_fork_after_a_launch(project, with_pytorch):
    if with_pytorch:
        pytest.importorskip("torch")
    source = f"""
        if {with_pytorch}:  # whose OpenMP threads launches then share
            import torch
            torch.set_num_threads(3)
            torch.ones(2**20).exp()
        launch_on_threads()
        launch = None, (1024,), double, (np.zeros(2**20, "f"),)
        busy = threading.Thread(target=lambda: [ct.launch(*launch) for _ in range(200)])
        busy.start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                import signal
                signal.alarm(60)
                launch_on_threads()
                os._exit(7)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="", flush=True)
        busy.join()
        launch_on_threads()
    """
    assert output(project, source) == "77777"


def test_ctrl_c_stops_an_endless_kernel_and_the_process_goes_on(project, target):
    source = """
        @ct.kernel
        def wait_for_ever(flags):
            ct.atomic_xchg(flags, 1, 1)
            while ct.atomic_add(flags, 0, 0) == 0:
                pass

        def announce():
            while not flags[1]:
                pass
            print("running", flush=True)

        flags, x = np.zeros(2, np.int32), np.ones(8)
        threading.Thread(target=announce).start()
        try:
            ct.launch(None, (64,), wait_for_ever, (flags,))
        except KeyboardInterrupt:
            ct.launch(None, (1,), double, (x,))
            print(x.sum())
    """
    write(project, source)
    with project.start("script.py") as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "16.0\n"


def test_failed_allocation_is_a_memory_error(project):
    source = """
        @ct.kernel
        def large(x):
            tile = ct.load(x, (0, 0), (4096, 4096))
            ct.store(x, (0, 0), tile.transpose())

        x = np.arange(4.0).reshape(2, 2)
        ct.launch(None, (0,), double, (x[0],))
        executable = large._specialize((x,))
        usual = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (1024 * kilobytes("VmSize") + 2**25, usual[1]))
        try:
            executable(x, 1, 1, 1)
        except MemoryError:
            print(x.tolist())
        resource.setrlimit(resource.RLIMIT_AS, usual)
        executable(x, 1, 1, 1)
        print(x.tolist())
    """
    assert output(project, source) == "[[0.0, 1.0], [2.0, 3.0]]\n[[0.0, 2.0], [1.0, 3.0]]\n"


def test_memory_stays_flat(project):
    source = """
        x = np.zeros(4, np.float32)

        def launches(count):
            for _ in range(count):
                ct.launch(None, (1,), double, (x,))

        def kernels(count):
            for _ in range(count):
                ct.launch(None, (1,), ct.kernel(double.__wrapped__), (x,))
                gc.collect(1)

        for work, count in [(launches, 10**6), (kernels, 1000)]:
            work(count // 10)
            gc.collect()
            before = kilobytes("VmRSS")
            work(count)
            gc.collect()
            print(kilobytes("VmRSS") - before)
    """
    assert all(int(growth) < 1024 for growth in output(project, source).split())
