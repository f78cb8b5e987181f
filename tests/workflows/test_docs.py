"""The manual's links lead somewhere, and it lists the whole command line."""

import re
from pathlib import Path

import pytest
import typer

from panoworld_workflows.cli.main import app

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_row_with_its_options(name):
    lines = prose(ROOT / "docs" / "commands.md").splitlines()
    row = next((line for line in lines if re.match(rf"\| `{name} ", line)), None)
    assert row, f"docs/commands.md has no row for {name}"
    shared = {"--json", "--set", "--workspace"}
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not option.hidden:
            assert {*option.opts, *option.secondary_opts} & {*shared, *re.findall(r"--[\w-]+", row)}, option.opts
