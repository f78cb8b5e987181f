"""YAML files and `key=value` assignments as plain mappings."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from panoworld.errors import InputError
from panoworld.media.file_sizes import read_at_most

_LARGEST_FILE = 1 << 20
_PASTED_SPACES = re.compile(rb"(?:^|(?<=[:-]))(?: |\xc2\xa0)+", re.MULTILINE)
"""Text copied from a web page has no-break spaces, which YAML takes for letters."""


def read_mapping(location: str) -> dict[str, Any]:
    return parse_mapping(read_at_most(location, _LARGEST_FILE, "Name a YAML file of settings"), location)


def parse_mapping(data: bytes, subject: str) -> dict[str, Any]:
    data = _PASTED_SPACES.sub(lambda spaces: spaces[0].replace(b"\xc2\xa0", b" "), data)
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


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML keeps the last of two equal keys and silently drops the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        """YAML 1.1 reads a heading of 045 as octal, 37."""
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def _parse(data: bytes | str, subject: str) -> Any:
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Indent with spaces, not tabs" if "'\\t'" in str(error.problem) else "Correct that line"
        raise InputError(subject, f"line {line} is not valid YAML ({error.problem})", fix) from None
    except ValueError as error:
        raise InputError(subject, f"has an impossible date or number ({error})", "Put it in quotes") from None
    except RecursionError, LookupError, AttributeError:  # what PyYAML raises on deep nesting and misused tags
        raise InputError(subject, "is not valid YAML", "Write plain `key: value` settings") from None
    except yaml.YAMLError:
        raise InputError(subject, "is not UTF-8 text", "Save it as UTF-8") from None
