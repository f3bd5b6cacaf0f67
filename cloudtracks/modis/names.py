"""MODIS file names, such as MYD021KM.A2016178.2130.061.2018059014343.hdf."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

from cloudtracks.errors import CloudtracksError

Platform = Literal["terra", "aqua"]
Collection = Literal["6.1", "7"]

PRODUCTS: dict[Platform, str] = {"terra": "MOD021KM", "aqua": "MYD021KM"}
# How file names spell each collection.
COLLECTIONS: dict[Collection, str] = {"6.1": "061", "7": "007"}

_NAME = re.compile(r"(M[OY]D\w+)\.A(\d{7}\.\d{4})(?:\.(\d{3})(?:\.(\d{13}))?)?(?!\d)", re.IGNORECASE)


def parse_collection(value: object) -> Collection:
    """As the search, a file name or a paper spells it: 6.1, 061, C6.1, 7, 007."""
    digits = str(value).strip().lower().lstrip("cv").replace(".", "").replace(",", "").strip("0")
    for collection, spelt in COLLECTIONS.items():
        if digits == spelt.lstrip("0"):
            return collection
    raise CloudtracksError(f"Collection '{value}' cannot be read: use 6.1 or 7.")


@dataclass(frozen=True)
class GranuleName:
    """What a file name says. `production` is YYYYDDDHHMMSS, so a later one sorts higher."""

    product: str
    start: datetime
    collection: str = ""
    production: str = ""

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """Read a file name or a granule id of any MODIS swath product; None if it is neither."""
        if not (match := _NAME.match(name)):
            return None
        try:
            start = datetime.strptime(match[2], "%Y%j.%H%M").replace(tzinfo=UTC)
        except ValueError:
            return None
        if f"{start:%Y%j.%H%M}" != match[2]:  # strptime rolls day 366 over into the next year.
            return None
        return cls(match[1].upper(), start, match[3] or "", match[4] or "")

    @property
    def platform(self) -> Platform:
        return "terra" if self.product.startswith("MOD") else "aqua"

    @property
    def is_l1b(self) -> bool:
        return self.product in PRODUCTS.values()

    @property
    def version(self) -> tuple[str, str]:
        """Higher for a later processing of the same granule. Collection 007 is later than 061."""
        return self.collection.lstrip("0").ljust(2, "0"), self.production

    @property
    def granule_id(self) -> str:
        return f"{self.product}.A{self.start:%Y%j.%H%M}"

    @property
    def filename(self) -> str:
        suffix = "nc" if self.collection == COLLECTIONS["7"] else "hdf"
        return ".".join(part for part in (self.granule_id, self.collection, self.production, suffix) if part)
