"""Every Python name in the manual exists, and so does every one that a release has documented."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import cloudtracks

ROOT = Path(__file__).parents[1]
RELEASED = (ROOT / "tests" / "released" / "names.txt").read_text().split()
_OURS = r"(?:cloudtracks|flows)(?:\.\w+)*"


def names_in(text):
    for module, names in re.findall(rf"from ({_OURS}) import ([\w, ]+)", text):
        yield from (f"{module}.{name.split()[0]}" for name in names.split(","))
    yield from re.findall(rf"(?:`|::: )({_OURS}\.\w+)(?![\w./-]*[/-])", text)


def documented():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    return {name for page in pages for name in names_in(page.read_text(encoding="utf-8"))}


def resolve(name):
    try:
        return resolve_name(name)
    except AttributeError:
        import_module(name.rpartition(".")[0])  # resolve_name hides why a module did not import.
        raise


@pytest.mark.parametrize("name", sorted({*documented(), *RELEASED}))
def test_the_name_imports(name):
    from cloudtracks.errors import CloudtracksError

    try:
        assert resolve(name) is not None
    except (ModuleNotFoundError, CloudtracksError) as error:
        if (getattr(error, "name", None) or "").startswith(("cloudtracks", "flows")):
            raise
        pytest.skip(f"needs an extra: {error}")


def test_the_api_page_holds_the_everyday_names_and_the_released_ones():
    shown = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    wanted = {*cloudtracks.__all__, *(name.split(".")[-1] for name in RELEASED)} - {"analysis", "cli"}
    assert wanted <= {name.split(".")[-1] for name in shown}


def test_the_contributors_page_names_real_files_and_what_they_define():
    text = (ROOT / "docs" / "development.md").read_text(encoding="utf-8")
    for name, path in re.findall(r"(?:`(\w+)`\s+in\s+)?`([\w/]+(?:/|\.py))`", text):
        found = [file for file in (ROOT / "cloudtracks" / path, ROOT / path) if file.exists()]
        assert found or path == "site/", path
        if name and path.endswith(".py"):
            defined = rf"^\s*(def |class )?{name}\b(\[\w+\])?( =|:|\()"
            assert re.search(defined, found[0].read_text(encoding="utf-8"), re.MULTILINE), f"{name} in {path}"
