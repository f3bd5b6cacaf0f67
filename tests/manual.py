"""The examples in the README, the docs and the docstrings, as text."""

import ast
import doctest
import re
import shlex
import textwrap
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]


def pages():
    """Markdown by its file's name. A module's docstrings make one page."""
    found = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    for path in [*ROOT.glob("cloudtracks/**/*.py"), *ROOT.glob("flows/*.py")]:
        source = path.read_text("utf-8")
        if "```" in source or ">>>" in source:
            found[path.relative_to(ROOT).as_posix()] = "\n".join(_docstring_examples(source))
    return dict(sorted(found.items()))


def _docstring_examples(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            yield from map(textwrap.dedent, re.findall(r"^ *```\w+\n.*?```", text, re.DOTALL | re.MULTILINE))
            if code := "".join(example.source for example in doctest.DocTestParser().get_examples(text)):
                yield f"```python\n{code}```"


def examples(page):
    """Each one's language and text, in order. A shell block gives one for each command."""
    for token in MarkdownIt().parse(page):
        if token.type in ("fence", "code_block"):
            if token.info in ("", "sh", "bash"):
                for line in token.content.replace("\\\n", " ").splitlines():
                    if words := shlex.split(line, comments=True):
                        yield "sh", shlex.join(words)
            else:
                yield token.info, token.content


def quoted(page):
    """The code that stands within sentences and tables."""
    tokens = (child for token in MarkdownIt().parse(page) for child in token.children or ())
    return [token.content for token in tokens if token.type == "code_inline"]
