"""Where training runs, and in what precision."""

import ctypes
import functools
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("cpu")


def half_precision(device: torch.device, wanted: torch.dtype) -> torch.dtype | None:
    """The type for autocast: none on a CPU, and float16 on a GPU that only emulates bfloat16."""
    if device.type == "cpu":
        return None
    return wanted if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, which then clears its pages again at each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
