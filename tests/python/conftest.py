import signal

import pytest
from gpu.fixtures import built_model, gpu, launches_on_gpu, model, real_nvrtc  # noqa: F401
from project import project  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    """Tests neither read nor fill the user's cache, and always have threads to share work with."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TILEWRIGHT_NUM_THREADS", "3")
        patch.delenv("TILEWRIGHT_TARGET", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the scripts that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def not_yet_told(monkeypatch):
    """A test that uses a stand-in sets this for its process, and so for later tests' scripts."""
    monkeypatch.delenv("TILEWRIGHT_QUIET", raising=False)


@pytest.fixture(params=["cpu", "interp"])
def target(request, monkeypatch):
    """Runs a test on each target. It applies to kernels that are first launched in the test."""
    monkeypatch.setenv("TILEWRIGHT_TARGET", request.param)
    return request.param
