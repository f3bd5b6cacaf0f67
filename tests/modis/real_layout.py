"""A file laid out byte for byte like a real MOD021KM, of which only the map of chunks is at hand.

hrepack writes the real file's arrays, in its order and chunking but blank. Each compressed element is then
replaced by noise of the real one's length, and the descriptors are moved to suit.
"""

import math
import struct
import subprocess
import zlib
from xml.etree import ElementTree

import numpy as np
from pyhdf.SD import SD, SDC

from cloudtracks.simulate.granules import DATASETS

_TYPES = {
    "Float32": "float32",
    "UInt16": "uint16",
    "Int16": "int16",
    "Byte": "uint8",
    "UInt8": "uint8",
    "Int8": "int8",
}


def real_map(real_data):
    """Each compressed array's name, type, shape, chunk shape and chunks (offset, length), in order."""
    root = ElementTree.parse(next((real_data / "modis" / "headers").glob("*.dmrpp"))).getroot()
    sizes = {node.get("name"): int(node.get("size")) for node in root.iterfind(".//{*}Dimension")}
    arrays = []
    for node in root.iterfind(".//{*}chunks[@compressionType]/.."):
        shape = [sizes[dim.get("name").rpartition("/")[2]] for dim in node.iterfind("{*}Dim")]
        places = [(int(c.get("offset")), int(c.get("nBytes"))) for c in node.iterfind(".//{*}chunk")]
        sides = (node.findtext(".//{*}chunkDimensionSizes") or "").split()
        arrays.append((node.get("name"), _TYPES[node.tag.partition("}")[2]], shape, sides, places))
    return sorted(arrays, key=lambda array: array[-1])


def write_real_layout(arrays, path):
    """Returns the offset at which each compressed element landed."""
    plain, blank = path.with_name("plain"), path.with_name("blank")
    file, options = SD(str(plain), SDC.WRITE | SDC.CREATE), []
    for name, dtype, shape, sides, _ in arrays:
        data = file.create(name, getattr(SDC, dtype.upper()), shape)
        if name in DATASETS:
            data.band_names = DATASETS[name]
            for kind in ("radiance", "reflectance"):
                setattr(data, f"{kind}_scales", [1e-4] * shape[0])
                setattr(data, f"{kind}_offsets", [0.0] * shape[0])
        data[:] = np.zeros(shape, dtype)
        options += ["-t", f"{name}:GZIP 1", *(["-c", f"{name}:{'x'.join(sides)}"] if sides else [])]
    for number in range(50):  # About as much metadata as the real file has.
        setattr(file, f"note {number}", "x" * 4000)
    file.end()
    subprocess.run(["hrepack", "-i", plain, "-o", blank, *options], check=True, capture_output=True)
    plain.unlink()

    rng = np.random.default_rng(0)
    streams = []
    for name, dtype, shape, sides, places in arrays:
        size = math.prod(map(int, sides or shape)) * np.dtype(dtype).itemsize
        streams += [_stream(rng, size, length, "EV_" in name) for _, length in places]
    return _relay(blank.read_bytes(), streams, path)


def _stream(rng, size, length, noisy):
    """zlib data that inflates to `size` bytes, padded to `length` where it fits."""
    noise = rng.bytes(min(size, max(0, length - 300 - size // 400), 2000 if noisy else 0))
    stream = zlib.compress(noise.ljust(size, b"\0"), 6)
    return stream + rng.bytes(max(0, length - len(stream)))


def _relay(old, streams, path):
    blocks, at = {}, 4
    while at:
        following = int.from_bytes(old[at + 2 : at + 6])
        blocks[at] = following, list(struct.iter_unpack(">HHii", old[at + 6 : at + 198]))
        at = following
    deflated = sorted(entry[2:] for _, entries in blocks.values() for entry in entries if entry[0] == 40)
    starts = np.array([start for start, _ in deflated])
    growth = np.cumsum([0] + [len(new) - length for new, (_, length) in zip(streams, deflated, strict=True)])
    lengths = dict(zip(starts.tolist(), map(len, streams), strict=True))

    def moved(offset):
        return offset + int(growth[np.searchsorted(starts, offset)])

    old = bytearray(old)
    for at, (following, entries) in blocks.items():
        struct.pack_into(">i", old, at + 2, moved(following))
        for index, (tag, _, offset, length) in enumerate(entries):
            length = lengths[offset] if tag == 40 else length
            struct.pack_into(">ii", old, at + 10 + 12 * index, moved(offset), length)
    with path.open("wb") as file:
        done = 0
        for (start, length), stream in zip(deflated, streams, strict=True):
            file.write(old[done:start] + stream)
            done = start + length
        file.write(old[done:])
    return [moved(start) for start in starts.tolist()]
