"""A local HDF4 file through the HDF4 library, which knows every layout but verifies no checksum."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cloudtracks.errors import GranuleError
from cloudtracks.modis.formats.hdf4 import Hdf4File
from cloudtracks.modis.formats.hdf4_elements import LocalElements
from cloudtracks.modis.formats.source import Array, OtherLayout, Source


class _Library(Source):
    def __init__(self, file: Any) -> None:
        self._file = file

    def attribute(self, name: str) -> Any:
        return getattr(self._file, name, None)

    def describe(self, name: str) -> Array | None:
        if name not in self._names:
            return None
        data = self._file.select(name)
        return Array(np.atleast_1d(data.info()[2]).tolist(), data.attributes())

    def read(self, name: str, band: int | None) -> np.ndarray:
        data = self._file.select(name)
        return data.get() if band is None else data.get([band, 0, 0], [1, *data.info()[2][1:]])[0]

    @cached_property
    def _names(self) -> set[str]:
        return set(self._file.datasets())


def has_library() -> bool:
    """pyhdf has no wheel for ARM Linux, so it is not installed there."""
    return find_spec("pyhdf") is not None


@contextmanager
def open_with_library(path: Path) -> Iterator[Source]:
    if not has_library():
        raise GranuleError(
            f"{path.name} is damaged, or is stored in a way that only the HDF4 library reads. "
            "Download it again, or install pyhdf."
        )
    from pyhdf.error import HDF4Error
    from pyhdf.SD import SD

    try:
        file = SD(str(path))
    except HDF4Error as error:
        raise GranuleError(f"{path.name} is truncated or damaged ({error}). Download it again.") from error
    try:
        yield _Library(file)
    except HDF4Error as error:
        raise ValueError(error) from error
    finally:
        file.end()


class _OursFirst(Source):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._ours = None
        with suppress(OtherLayout):
            self._ours = Hdf4File(LocalElements(stack.enter_context(path.open("rb", buffering=0))))

    def attribute(self, name: str) -> Any:
        return self._ask(lambda source: source.attribute(name))

    def describe(self, name: str) -> Array | None:
        return self._ask(lambda source: source.describe(name))

    def read(self, name: str, band: int | None) -> np.ndarray:
        return self._ask(lambda source: source.read(name, band))

    def _ask[T](self, question: Callable[[Source], T]) -> T:
        if self._ours:
            with suppress(OtherLayout):
                return question(self._ours)
        return question(self._library)

    @cached_property
    def _library(self) -> Source:
        return self._stack.enter_context(open_with_library(self._path))


@contextmanager
def open_hdf4(path: Path) -> Iterator[Source]:
    """Our reader, and the library for whatever that is not sure of."""
    with ExitStack() as stack:
        yield _OursFirst(path, stack)
