"""YAML files and `key=value` assignments as plain mappings."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from panoworld.errors import InputError

_LARGEST_FILE = 1 << 20


def read_mapping(location: str) -> dict[str, Any]:
    from panoworld.media.file_sizes import read_at_most

    return parse_mapping(read_at_most(location, _LARGEST_FILE, "Name a YAML file of settings"), location)


def parse_mapping(data: bytes, subject: str) -> dict[str, Any]:
    values = _parse(data, subject) or {}
    if not isinstance(values, dict):
        raise InputError(subject, "holds no `key: value` settings", "Write one `key: value` on each line")
    return values


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `a.b=1` into `{"a": {"b": 1}}`. Values are YAML."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise InputError(f"--set {assignment}", "is not an assignment", "Write it as key=value")
        value = _parse(text, f"--set {key}")
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        values = merge(values, value)
    return values


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it. Mappings merge; anything else is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys and silently drops the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(data: bytes | str, subject: str) -> Any:
    try:
        return yaml.load(data, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(subject, f"line {line} is not valid YAML ({error.problem})", "Correct that line") from None
    except yaml.YAMLError:
        raise InputError(subject, "is not UTF-8 text", "Save it as UTF-8") from None
