"""Whether torch can use this machine's GPU. By itself it only warns when it cannot, and takes the CPU."""

import os
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

import torch


class UnusableGpu(Exception):
    """There is a GPU, but this build of torch cannot compute on it."""


def has_usable_gpu() -> bool:
    """False if there is no NVIDIA GPU, or CUDA_VISIBLE_DEVICES hides it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            if torch.cuda.is_available():
                # A GPU that is too old for this build counts as available, and fails at its first kernel.
                _compute()
                return True
        except RuntimeError as error:
            raise _unusable(str(error)) from error
    if caught:
        raise _unusable(str(caught[0].message))
    if _is_installed():
        raise _unusable("the driver offers it no device" if torch.version.cuda else "it has no CUDA")
    return False


def _compute() -> None:
    torch.ones(1, device="cuda").add(1).item()


def _is_installed() -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        if subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=30).stdout.startswith(b"GPU "):
            return True
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _unusable(cause: str) -> UnusableGpu:
    first_sentence = cause.strip().partition("\n")[0].partition(". ")[0]
    return UnusableGpu(
        f"This machine has a GPU that torch {torch.__version__} cannot use ({first_sentence}). "
        "Update the driver, or install the torch build for your driver and GPU from pytorch.org."
    )
