"""Write docs/columns.md from the schemas: uv run python -m scripts.write_columns"""

from pathlib import Path

from cloudtracks.catalogue.schemas import EXPOSURE, GRANULES, TRACKS

PAGE = Path(__file__).parents[1] / "docs" / "columns.md"
_TYPES = {"double": "float64", "float": "float32", "binary": "WKB"}


def page() -> str:
    text = [
        "# Columns",
        "",
        "Generated from `cloudtracks/catalogue/schemas.py` by `scripts/write_columns.py`.",
    ]
    for title, schema in (("tracks", TRACKS), ("granules", GRANULES), ("exposure", EXPOSURE)):
        text += ["", f"## {title}", "", "| Column | Type | Meaning |", "|---|---|---|"]
        for field in schema:
            kind = str(field.type).split("[")[0].split("<")[0]
            text.append(
                f"| `{field.name}` | {_TYPES.get(kind, kind)} | {field.metadata[b'description'].decode()} |"
            )
    return "\n".join(text) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
