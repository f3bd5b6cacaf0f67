"""MkDocs hooks that fill in two pages: the home page from the README, and the commands from the program."""

from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from cloudtracks.cli.app import app

README = Path(__file__).parents[1] / "README.md"


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "index.md":
        return README.read_text(encoding="utf-8").replace("](docs/", "](")
    if page.file.src_uri == "commands.md":
        return "\n".join([markdown, *sections(Context(get_command(app), info_name="cloudtracks"))])
    return markdown


def sections(context: Context) -> list[str]:
    """The lines of a section for each command under this one."""
    command: Any = context.command
    if hasattr(command, "commands"):
        children = (Context(child, context, name) for name, child in command.commands.items())
        return [line for child in children for line in sections(child)]
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    rows = [f"| `{name}` | {meaning} |" for name, meaning in records]
    table = ["| Argument or option | Meaning |", "|---|---|", *rows] if rows else []
    title = context.command_path.removeprefix("cloudtracks ")
    return [f"## {title}", "", "```text", usage, "```", "", command.help, "", *table, ""]
