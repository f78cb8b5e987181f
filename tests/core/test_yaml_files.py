"""flight.yaml and recipes as people save and type them."""

import pytest

from panoworld import InputError
from panoworld.yaml_files import parse_assignments, parse_mapping

TEXT = "mount:\n  yaw: 45\n  pitch: -10\nmask:\n  - mask.png\ncaption: Île de Ré\n"
VALUES = {"mount": {"yaw": 45, "pitch": -10}, "mask": ["mask.png"], "caption": "Île de Ré"}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"# My flight\n---\n\n{TEXT}\n\n".encode(),
        TEXT.replace("  ", "\xa0 ").replace(": ", ":\xa0").replace("- ", "-\xa0").encode(),
        TEXT.replace("45", "045").replace("-10", "-010").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert parse_mapping(data, "flight.yaml") == VALUES


def test_a_leading_zero_is_not_octal_on_the_command_line():
    assert parse_assignments(["mount.yaw=045", "seed=0x10"]) == {"mount": {"yaw": 45}, "seed": 16}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TEXT.replace("  ", "\t").encode(), "line 2 .*Indent with spaces"),
        (TEXT.encode("cp1252"), "not UTF-8"),
        (f"{TEXT}mount: none".encode(), "line 7 .*'mount' is given twice"),
        (b"caption: 2024-31-12", "impossible date"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_mapping(data, "flight.yaml")


@pytest.mark.parametrize("text", ["axes: !!bool x", "axes: !!timestamp x", "[" * 600])
def test_misused_tags_and_deep_nesting_are_refused(text):
    with pytest.raises(InputError, match="not valid YAML"):
        parse_mapping(text.encode(), "log")
