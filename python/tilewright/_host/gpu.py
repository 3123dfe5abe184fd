"""Whether this process can see an NVIDIA GPU."""

import os

_WSL_DRIVER = "/usr/lib/wsl/lib/libcuda.so.1"


def gpu_is_present() -> bool:
    # Asking the driver would initialise it, after which a forked child cannot use CUDA.
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return os.path.exists(_WSL_DRIVER) or any(
        name.startswith("nvidia") and name.removeprefix("nvidia").isdigit()
        for name in os.listdir("/dev")
    )
