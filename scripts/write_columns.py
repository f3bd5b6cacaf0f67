"""Write docs/columns.md from the schemas: uv run python -m scripts.write_columns"""

from pathlib import Path

from cloudtracks.catalogue import reviews, schemas
from cloudtracks.release.documents import column_table
from cloudtracks.ships import schemas as ships

PAGE = Path(__file__).parents[1] / "docs" / "columns.md"
_TABLES = (
    ("tracks", schemas.TRACKS, "A row per track per overpass."),
    ("granules", schemas.GRANULES, "A row per granule looked for."),
    ("segments", schemas.SEGMENTS, "A row per 10 km of track: the profiles from head to tail."),
    (
        "patterns",
        schemas.PATTERNS,
        "A row per pattern per granule that was [mapped](scan.md#cloud-patterns).",
    ),
    ("clouds", schemas.CLOUDS, "Four rows per segment. Left and right are as seen from its piece's head."),
    ("reviews", reviews.REVIEWS, "A row per line that a reviewer was shown or drew."),
    ("planted", schemas.PLANTED, "A row per track that `completeness` planted."),
    ("found", schemas.RECOVERED, "The items of that table's `found`."),
    ("ships", ships.SHIPS, "A row per track, once [`ships`](ships.md) has been run."),
    ("ages", ships.AGES, "A row per segment of a track that has a ship."),
    ("passages", ships.PASSAGES, "A row per ship that an overpass saw under way."),
    ("links", ships.LINKS, "A row per pair of a Terra and an Aqua track."),
    ("overpasses", ships.OVERPASSES, "What `ships` has done, and from which inputs."),
    ("sums", schemas.SUMS, "What `stats` reads. Each `area` is a table of its own: never add two together."),
    ("pattern_sums", schemas.PATTERN_SUMS, "As sums, for the mapped ground alone, with no zones."),
    ("exposure", schemas.EXPOSURE, "One granule's looks, as `read_exposure` gives them."),
)


def page() -> str:
    text = [
        "# Columns",
        "",
        "Generated from the modules named `schemas.py` by `scripts/write_columns.py`.",
    ]
    for title, schema, about in _TABLES:
        text += ["", f"## {title}", "", about, "", column_table(schema)]
    text += ["", "## Stops", "", "| `head_stop`, `tail_stop` | The line ends at |", "|---|---|"]
    text += [f"| `{name}` | {meaning} |" for name, meaning in schemas.STOPS.items()]
    text += ["", "## Reasons", "", "| `reason` in `ships` | The track has no ship because |", "|---|---|"]
    text += [f"| `{name}` | {meaning} |" for name, meaning in ships.REASONS.items()]
    return "\n".join(text) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
