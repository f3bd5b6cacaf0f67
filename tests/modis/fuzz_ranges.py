"""Damage a file at random and read it by range, under a cap on memory and on each read's CPU time.

python -m tests.modis.fuzz_ranges FILE ROUNDS
"""

import io
import json
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from cloudtracks.errors import GranuleError
from cloudtracks.modis.extracts import extract_hdf4
from cloudtracks.modis.formats.hdf4_elements import COMPRESSED, LocalElements
from cloudtracks.modis.formats.source import OtherLayout
from cloudtracks.modis.formats.windows import Windows
from cloudtracks.modis.l1b import open_l1b

BANDS = ("1", "2", "20", "31", "33")
MORE_MEMORY, CPU_S = 1 << 30, 5


def read_by_range(fetch, size, target, bands=BANDS):
    extract_hdf4(Windows(size, fetch(0, size // 160), fetch, io.BytesIO()), target, bands)


def content(path):
    """The counts, and all else that a scan takes from a file."""
    with open_l1b(path) as granule:
        bands = [granule.band(band) for band in BANDS]
        rest = (
            [(band.scale, band.offset) for band in bands],
            [a.tobytes() for a in vars(granule.swath).values()],
        )
        return [band.counts.tobytes() for band in bands], rest


def structure(path):
    """The offsets of everything but compressed data, its padding and long text."""
    with path.open("rb") as file:
        elements, good = LocalElements(file), np.fromfile(path, np.uint8)
    wanted = np.ones(len(good), bool)
    for key, offset, length in zip(elements._keys, elements._offsets, elements._lengths, strict=True):
        if offset > 0:
            wanted[offset + (2 if key >> 16 == COMPRESSED else 500) : offset + length] = False
    return np.flatnonzero(wanted)


def fuzz(path, rounds):
    """Half the rounds damage the stored file, and half one answer on its way."""
    good, target, rng = path.read_bytes(), path.with_name("extract"), np.random.default_rng(0)
    expected, results, asked = content(path), Counter(), []
    read_by_range(lambda start, stop: asked.append((start, stop)) or good[start:stop], len(good), target)
    places = structure(path)
    places = np.concatenate([places[(places >= start) & (places < stop)] for start, stop in asked])
    for number in range(rounds):
        stored, size = number % 2, int(rng.choice([1, 1, 2, 4]))
        damage = {
            int(at): rng.bytes(size) if rng.random() < 0.4 else bytes([good[at] ^ 1 << rng.integers(8)])
            for at in rng.choice(places, rng.choice([1, 1, 3, 20]))
        }

        def fetch(start, stop, damage=damage, stored=stored):
            data = bytearray(good[start:stop])
            for at in [at for at in damage if start <= at < stop - 4]:
                new = damage[at] if stored else damage.pop(at)
                data[at - start : at - start + len(new)] = new
            return bytes(data)

        signal.setitimer(signal.ITIMER_PROF, CPU_S)
        try:
            read_by_range(fetch, len(good), target)
            counts, rest = content(target)
        except (OtherLayout, ValueError, GranuleError):
            results["refused"] += 1
            continue
        if (counts, rest) == expected:
            results["right"] += 1
        else:  # No reader can know that a stored scale or name is not the one intended.
            results[
                "stored metadata changed"
                if stored and (rest != expected[1] or _renamed(good, damage))
                else "WRONG"
            ] += 1
    return results


def _renamed(good, damage):
    return any(b"_Uncert_Indexes" in good[at - 40 : at + 40] for at in damage)


if __name__ == "__main__":
    import psutil

    limit = psutil.Process().memory_info().vms + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    print(json.dumps(fuzz(Path(sys.argv[1]), int(sys.argv[2]))))
