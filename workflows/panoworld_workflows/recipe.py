"""Recipes: what to compute, as named steps that read each other's results."""

import graphlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import to_jsonable_python

from panoworld import storage
from panoworld.errors import InputError
from panoworld.redaction import holds_secret
from panoworld.settings import ClipShape, Settings
from panoworld.yaml_files import merge, read_mapping
from panoworld_actors.cluster import ClusterProfile
from panoworld_workflows.steps import KINDS
from panoworld_workflows.steps.base import Base
from panoworld_workflows.steps.data import Curate, Simulate
from panoworld_workflows.steps.step import Name, Step

_BUILT_IN = {path.stem: str(path) for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}


class _RecipeFile(Settings):
    name: Name
    cluster: ClusterProfile = ClusterProfile()
    clip: ClipShape = ClipShape()
    steps: dict[Name, dict[str, Any] | None] = Field(min_length=1)


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: Mapping[str, Step]
    """Each comes after the steps that it reads."""
    profile: ClusterProfile
    values: dict[str, Any]
    """What `parse_recipe` makes the same recipe from, with no file."""


def load_recipe(reference: str, changes: Mapping[str, Any] | None = None) -> Recipe:
    """`reference` is a built-in name or a YAML file."""
    return parse_recipe(merge(_read(reference), changes or {}), reference)


def is_built_in(reference: str) -> bool:
    return reference in _BUILT_IN


def parse_recipe(values: Mapping[str, Any], subject: str) -> Recipe:
    file = _RecipeFile.parse(values, subject)
    steps = {
        name: _parse_step(settings, file.clip, f"{subject}, step {name}")
        for name, settings in file.steps.items()
        if settings is not None
    }
    for name, step in steps.items():
        if holds_secret(json.dumps(step.model_dump(mode="json"), ensure_ascii=False)):
            cause = "holds a password or token, and a recipe is stored and logged"
            raise InputError(f"{subject}, step {name}", cause, "Give credentials through the environment alone")
    ordered = {name: steps[name] for name in _ordered(steps, subject)}
    return Recipe(file.name, ordered, file.cluster, to_jsonable_python(values))


def _read(reference: str, extended_by: tuple[str, ...] = ()) -> dict[str, Any]:
    location = _BUILT_IN.get(reference) or storage.absolute(reference)
    if not storage.exists(location):
        raise InputError(reference, "is neither a recipe nor a file", f"Use a YAML file or {', '.join(_BUILT_IN)}")
    if location in extended_by:
        raise InputError(reference, "extends itself", "Remove one `extends`")
    values = read_mapping(location)
    if (parent := values.pop("extends", None)) is None:
        return values
    parent = str(parent)
    if parent not in _BUILT_IN and not parent.startswith(("/", "~", storage.S3)):
        parent = storage.join(storage.parent(location), parent)
    return merge(_read(parent, (*extended_by, location)), values)


def _parse_step(values: dict[str, Any], clip: ClipShape, subject: str) -> Step:
    kind = KINDS.get(str(values.get("kind")))
    if kind is None:
        cause = f"has the unknown kind {values['kind']!r}" if "kind" in values else "has no `kind`"
        raise InputError(subject, cause, f"Check the step's name, or give it one of {', '.join(KINDS)}")
    shared = clip.model_dump() if kind in (Simulate, Curate) else {"clip": clip.model_dump()} if kind is Base else {}
    return kind.parse(merge(shared, values), subject)


def _ordered(steps: Mapping[str, Step], subject: str) -> list[str]:
    reads: dict[str, list[str]] = {name: [] for name in steps}
    for name, step in steps.items():
        for field, others in step.upstream().items():
            needed = step.READS[field]
            makers = [other for other in steps if needed == steps[other].MAKES]
            if wrong := [other for other in others if other not in makers]:
                fix = f"Use one of {', '.join(makers)}" if makers else "Add such a step"
                raise InputError(f"{subject}, step {name}", f"`{field}`: no step {wrong[0]!r} makes a {needed}", fix)
            reads[name] += others
    try:
        graphlib.TopologicalSorter(reads).prepare()
    except graphlib.CycleError as error:
        raise InputError(
            subject, f"steps wait for each other ({' → '.join(error.args[1])})", "Break the loop"
        ) from None

    order: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in order:
            for other in reads[name]:
                visit(other)
            order[name] = None

    for name in steps:  # as written, wherever that is possible
        visit(name)
    return list(order)
