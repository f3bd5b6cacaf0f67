"""The hidden list of checksums that tells what `predict` wrote from a person's labels."""

from pathlib import Path

from cloudtracks.detect.bundle import checksum
from cloudtracks.errors import CloudtracksError


def check_not_predicted(labels: Path, *submissions: Path) -> None:
    """Refuse labels that are just what `predict` wrote, at their own path or at one of `submissions`."""
    for receipt in map(receipt_of, (labels, *submissions)):
        if labels.is_file() and (sums := listed_in(receipt)) and checksum(labels).encode() in sums:
            raise CloudtracksError(
                f"{labels} is uncorrected model output, which is not truth. "
                f"Correct it, or if you have checked it and it is right, delete {receipt}."
            )


def receipt_of(submission: Path) -> Path:
    return submission.with_name(f".{submission.name}.sha256")


def listed_in(receipt: Path) -> set[bytes]:
    return set(receipt.read_bytes().split()) if receipt.is_file() else set()
