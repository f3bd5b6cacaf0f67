"""Where training runs, and in what precision."""

import ctypes
import functools
import platform

import torch

from cloudtracks.detect.instance.gpu import UnusableGpu, has_usable_gpu
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.settings import Device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@functools.cache
def choose_device(wanted: Device = "auto") -> torch.device:
    """A GPU that torch cannot use is an error, unless the CPU is `wanted`."""
    try:
        if wanted != "cpu" and has_usable_gpu():
            return torch.device("cuda")
    except UnusableGpu as error:
        raise CloudtracksError(f"{error} To train without it, give --device cpu.") from error
    if wanted == "cuda":
        raise CloudtracksError("--device cuda needs an NVIDIA GPU, and this process can see none.")
    return torch.device("cpu")


def describe(device: torch.device) -> str:
    return "the CPU" if device.type == "cpu" else f"the GPU, {torch.cuda.get_device_name(device)}"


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
