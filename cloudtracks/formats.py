"""The version of what cloudtracks writes: bundles, catalogues and composite stores."""

from cloudtracks.errors import CloudtracksError

FORMAT_VERSION = 1


def check_version(found: int, where: object) -> None:
    if found > FORMAT_VERSION:
        raise CloudtracksError(f"{where} was written by a newer cloudtracks. Upgrade to read it.")
