"""Write a training command's results without replacing or deleting a file that it did not write."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cloudtracks.detect.bundle import MANIFEST, WEIGHTS, Bundle
from cloudtracks.errors import CloudtracksError
from cloudtracks.storage.files import replacing
from cloudtracks.storage.receipts import Receipt, checksum, would_be_lost


def bundle_files(folder: Path) -> list[Path]:
    """What a bundle that finds tracks may be made of."""
    return [folder / name for name in (MANIFEST, "model.onnx", WEIGHTS)]


@dataclass(frozen=True)
class Outputs:
    """`work` is the command's own folder. It holds the receipt for every result that was written.

    A work folder with no receipt is still ours if it holds a match of `begun`. Its results are if it holds
    one of `finished`, as format version 1 kept none.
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

    def copy_bundle(self, bundle: Bundle, folder: Path) -> Bundle:
        """The manifest goes last, so a mixture fails its checksums."""
        self.copy({folder / name: bundle.folder / name for name in (*bundle.manifest.files, MANIFEST)})
        return Bundle(folder, bundle.manifest)

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those that are as we wrote them."""
        written = self._receipt.checksums()
        for path in paths:
            if path.is_file() and checksum(path) in written:
                path.unlink()
