"""A count of what was fetched, and how."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Transfers:
    """`by_range` and `whole` count granules. `fallbacks` counts those of `whole` that were tried by range."""

    bytes: int = 0
    requests: int = 0
    by_range: int = 0
    whole: int = 0
    compared: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Transfers") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def __str__(self) -> str:
        if not self.bytes:
            return ""
        text = f"Downloaded {self.bytes / 1e6:,.0f} MB"
        if self.by_range or self.fallbacks:
            text += f": {self.by_range:,} by byte range"
            text += f" ({self.compared:,} checked against the whole file)" if self.compared else ""
            text += f", {self.whole:,} whole" if self.whole else ""
            causes = [f"{count:,} because {cause}" for cause, count in self.fallbacks.most_common()]
            text += f" ({'; '.join(causes)})" if causes else ""
        return f"{text}."
