"""The code that is running: what a job ships, and what a model's lineage names."""

import functools
import hashlib
from importlib import metadata
from pathlib import Path

import panoworld
import panoworld_actors
import panoworld_workflows

PACKAGES = [Path(package.__path__[0]) for package in (panoworld, panoworld_actors, panoworld_workflows)]


@functools.cache
def code_version() -> str:
    """The release and a hash of the sources, which is the same for a checkout, its wheel and a shipped copy."""
    sources = hashlib.sha256()
    for package in PACKAGES:
        for file in sorted(package.rglob("*.py")):
            sources.update(f"{file.relative_to(package.parent)}\0".encode() + file.read_bytes())
    return f"{metadata.version('panoworld')}+{sources.hexdigest()[:12]}"
