"""Write docs/columns.md from the schemas: uv run python -m scripts.write_columns"""

from pathlib import Path

from cloudtracks.catalogue import reviews, schemas
from cloudtracks.release.documents import column_table

PAGE = Path(__file__).parents[1] / "docs" / "columns.md"
_TABLES = (
    ("tracks", schemas.TRACKS, "A row per track per overpass."),
    ("granules", schemas.GRANULES, "A row per granule looked for."),
    ("segments", schemas.SEGMENTS, "A row per 10 km of track: the profiles from head to tail."),
    ("clouds", schemas.CLOUDS, "Four rows per segment. Left and right are as seen from its piece's head."),
    ("reviews", reviews.REVIEWS, "A row per line that a reviewer was shown or drew."),
    ("sums", schemas.SUMS, "What `stats` reads. Each `area` is a table of its own: never add two together."),
    ("exposure", schemas.EXPOSURE, "One granule's looks, as `read_exposure` gives them."),
)


def page() -> str:
    text = [
        "# Columns",
        "",
        "Generated from `cloudtracks/catalogue/schemas.py` by `scripts/write_columns.py`.",
    ]
    for title, schema, about in _TABLES:
        text += ["", f"## {title}", "", about, "", column_table(schema)]
    text += ["", "## Stops", "", "| `head_stop`, `tail_stop` | The line ends at |", "|---|---|"]
    text += [f"| `{name}` | {meaning} |" for name, meaning in schemas.STOPS.items()]
    return "\n".join(text) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
