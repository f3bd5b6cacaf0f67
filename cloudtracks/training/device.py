"""Where training runs, in what precision, and whether it would take days on a CPU that nobody asked for."""

import ctypes
import functools
import platform
from collections.abc import Callable, Iterable

import torch

from cloudtracks.detect.instance.gpu import UnusableGpu, has_usable_gpu
from cloudtracks.errors import CloudtracksError
from cloudtracks.training.settings import Device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

MOST_CPU_HOURS = 12

# No model's step takes longer at its own settings, so a job of a few steps needs no timing.
_SLOWEST_STEP_S = 120

type Work = tuple[Callable[[], float], int]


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


def has_bfloat16() -> bool:
    """Whether this CPU computes in bfloat16. Others emulate it, slowly."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands every large tensor back to the kernel, which then clears its pages again at each step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def announce(wanted: Device, work: Iterable[Work], say: Callable[[str], object]) -> None:
    """Say where training will run. `work` pairs a function that times a step with the number of steps."""
    device, work = choose_device(wanted), list(work)
    say(f"Training on {describe(device)}.")
    if wanted != "auto" or device.type != "cpu":
        return
    if sum(steps for _, steps in work) * _SLOWEST_STEP_S <= 3600 * MOST_CPU_HOURS:
        return
    hours = 0.0
    for time_step, steps in work:
        hours += steps * time_step() / 3600
        if hours > MOST_CPU_HOURS:
            raise CloudtracksError(
                f"There is no GPU, and on this CPU the training would take at least {_in_words(hours)}. "
                "Use a machine with a GPU, train less, or give --device cpu to go ahead."
            )
    say(f"Its steps should take about {_in_words(hours)}.")


def _in_words(hours: float) -> str:
    if hours >= 48:
        return f"{hours / 24:,.0f} days"
    return f"{hours:.0f} hours" if hours >= 2 else f"{max(1, 60 * hours):.0f} min"
