"""Work on images a few rows at a time, so that a chain of steps stays in the processor's cache."""

from collections.abc import Iterator

_PIXELS = 55_000


def blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    rows = max(1, _PIXELS // shape[1])
    return (slice(start, start + rows) for start in range(0, shape[0], rows))
