"""The version of what cloudtracks writes: bundles, catalogues and composite stores."""

from cloudtracks.errors import CloudtracksError

FORMAT_VERSION = 2
# How a granule's valid ground and low cloud are judged. Rates of different methods are never compared, so
# raise this with any change that moves them.
METHOD = 2


def check_version(found: int, where: object) -> None:
    if found > FORMAT_VERSION:
        raise CloudtracksError(f"{where} was written by a newer cloudtracks. Upgrade to read it.")
