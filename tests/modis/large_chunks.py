"""Collection 7 as NASA stores it: one to three deflated chunks for each variable, of up to 33 MB."""

import math

import h5py


def in_large_chunks(source, target, by_rows=False):
    """Six bands to a chunk make 33 MB. The axis is not documented, so `by_rows` cuts the other way."""
    with h5py.File(source) as old, h5py.File(target, "w", libver="earliest") as new:
        new.attrs.update(old.attrs)

        def copy(name, data):
            if isinstance(data, h5py.Dataset):
                chunks = list(data.shape)
                if data.ndim == 3 and chunks[0] > 6:
                    chunks[by_rows] = math.ceil(chunks[1] / 3) if by_rows else 6
                made = new.create_dataset(name, data=data[()], chunks=tuple(chunks), compression=1)
                made.attrs.update(data.attrs)

        old.visititems(copy)
    return target
