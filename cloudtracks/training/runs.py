"""What all training shares: a run's folder, the executor that finishes runs, and the publisher of bundles.

Tracks, patterns and the starter each describe their work as a `Run`, and give the executor a function that
trains one. Importing this module does not need torch.
"""

import hashlib
import os
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import loky
from filelock import FileLock
from pydantic import BaseModel

from cloudtracks.detect.bundle import MANIFEST, WEIGHTS, Bundle, read_manifest
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import replacing
from cloudtracks.storage.receipts import Receipt, checksum, would_be_lost
from cloudtracks.training.settings import Device
from cloudtracks.workers import serve


class Run(BaseModel, frozen=True):
    """One network's training as plain data, which can be sent to another process or machine."""

    parent: Path
    device: Device = "auto"

    # The fields that do not decide what is learnt.
    incidental: ClassVar[set[str]] = {"parent", "device"}
    if_out_of_memory: ClassVar[str] = "Free some, and run again to resume."

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def folder(self) -> Path:
        """Named after all that decides the result, so other settings or labels never reuse it."""
        digest = hashlib.sha256(self.model_dump_json(exclude=self.incidental).encode()).hexdigest()
        return self.parent / f"{self.title}-{digest[:8]}"

    def decisive(self) -> dict[str, Any]:
        """What a bundle records of the run. It names no path on this machine."""
        return self.model_dump(exclude=self.incidental)

    @abstractmethod
    def finished(self) -> bool:
        """Whether the folder holds all that the run is to leave there."""


def execute[R: Run](runs: Sequence[R], train: Callable[[R], object], workers: int = 1) -> None:
    """Call `train` for each unfinished run, here or in `workers` processes. It resumes a stopped run."""
    if workers <= 1:
        for run in runs:
            _execute_one(run, train)
        return
    pool = loky.ProcessPoolExecutor(workers, initializer=serve, initargs=(os.getpid(),))
    try:
        for done in as_completed([pool.submit(_execute_one, run, train) for run in runs]):
            done.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _execute_one[R: Run](run: R, train: Callable[[R], object]) -> None:
    import torch

    run.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(run.folder / ".lock"):
        try:
            if not run.finished():
                train(run)
        except torch.OutOfMemoryError as error:
            raise CloudtracksError(
                f"{run.title}: the GPU ran out of memory. {run.if_out_of_memory}"
            ) from error


def bundle_files(folder: Path) -> list[Path]:
    """What a bundle that finds tracks may be made of."""
    return [folder / name for name in (MANIFEST, "model.onnx", WEIGHTS)]


@dataclass(frozen=True)
class Publisher:
    """Writes a command's results without replacing or deleting a file that it did not write.

    `work` is the command's own folder, and holds the receipt for every result. One with no receipt is still
    ours if it holds a match of `begun`. Its results are if it holds one of `finished`, as format version 1
    kept none.
    """

    work: Path
    begun: tuple[str, ...]
    finished: str

    @property
    def _receipt(self) -> Receipt:
        return Receipt(self.work / "results")

    def check(self, targets: Iterable[Path]) -> None:
        """Raise unless the work folder and each of `targets` is absent, or is as we left it."""
        targets = list(targets)
        if self.work.exists() and not self._receipt.checksums():
            begun = any(any(self.work.glob(pattern)) for pattern in self.begun)
            if not (begun or (self.work.is_dir() and not any(self.work.iterdir()))):
                raise CloudtracksError(
                    f"{self.work} was not made by training, which needs that name. Choose another --out."
                )
            if any(self.work.glob(self.finished)):
                self._receipt.add(checksum(target) for target in targets if target.is_file())
        for target in targets:
            if in_the_way := next(filter(Path.is_file, target.parents), target.is_dir() and target):
                raise would_be_lost(in_the_way)
            self._receipt.check(target)

    def begin(self) -> None:
        """Mark the work folder as ours, with a receipt for an empty file."""
        self._receipt.add([hashlib.sha256().hexdigest()])

    def copy(self, files: dict[Path, Path]) -> None:
        """`files` gives each target's source. They are written in that order."""
        self.check(files)
        self._receipt.add(map(checksum, files.values()))
        for target, source in files.items():
            with replacing(target) as partial:
                shutil.copyfile(source, partial)

    def publish(
        self, bundle: Bundle, folder: Path, objection: str = "", sources: dict[str, Path] | None = None
    ) -> Bundle:
        """Put the bundle in place of our earlier one in `folder`, unless there is an `objection` to it.

        `sources` says where its weight files are, if they are not beside its manifest.
        """
        if objection:
            raise CloudtracksError(
                f"The new model was not written to {folder}, because {objection}. "
                f"To inspect it, see {bundle.folder}"
            )
        ours = self._receipt.vouches_for
        earlier = read_manifest(path).files if ours(path := folder / MANIFEST) and path.stat().st_size else {}
        # The manifest goes last, so a mixture fails its checksums.
        names = (*bundle.manifest.files, MANIFEST)
        self.copy({folder / name: (sources or {}).get(name, bundle.folder / name) for name in names})
        for stale in filter(ours, (folder / name for name in earlier if name not in names)):
            stale.unlink()
        return Bundle(folder, bundle.manifest)
