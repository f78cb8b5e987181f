"""The numbers, times and names that one cell of a table can hold."""

import re
from datetime import UTC, datetime

NUMBER = re.compile(r"[-+−]?(?:(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
DATE_OR_TIME = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ].*)?|\d+:\d\d.*")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T ](\d\d?)(:.+)")
_TIME_OF_DAY = re.compile(r"(\d{1,4}):(\d\d):(\d\d(?:[.,]\d+)?)")
_BRACKETED_UNIT = re.compile(r"[\[(]([^\[\]()]*)[\])]\s*$")

SWAP_DECIMAL_MARKS = str.maketrans(",.", ".,")
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us μs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "m": "m meter meters metre metres",
    "cm": "cm",
    "mm": "mm",
    "km": "km",
    "ft": "ft feet foot",
    "degrees": "° deg degree degrees",
    "radians": "rad radian radians",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or DATE_OR_TIME.fullmatch(cell))


def is_unit(cell: str) -> bool:
    return cell.casefold() in _UNITS


def is_meant_as_value(cell: str) -> bool:
    """Also `(0.5)` and `1,200.5`, so that a first row with such a cell is refused, not skipped as a title."""
    return bool(NUMBER.fullmatch(cell) or re.match(r"\W{0,3}\d", cell))


def number(cell: str, decimal_comma: bool) -> float:
    """A table has one decimal mark. The other raises ValueError, since it may be separating thousands."""
    return float((cell.translate(SWAP_DECIMAL_MARKS) if decimal_comma else cell).replace("−", "-"))


def clock_seconds(cell: str) -> float:
    """Unix time for a date that starts with its year, or seconds for `hh:mm:ss`. Raises ValueError for all else."""
    if parts := _TIME_OF_DAY.fullmatch(cell):
        return int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3].replace(",", "."))
    if parts := _YEAR_FIRST.fullmatch(cell.removesuffix("UTC").rstrip()):
        return unix_time(datetime.fromisoformat("{}-{:0>2}-{:0>2}T{:0>2}{}".format(*parts.groups())))
    raise ValueError(cell)


def unix_time(moment: datetime) -> float:
    """A time with no zone counts as UTC, so that a log reads the same on every machine."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def name_and_unit(heading: str) -> tuple[str, str | None]:
    """`Pos_X [cm]`, `pos x (cm)` and `posXCm` all give `("posx", "cm")`. An unknown unit is returned as written."""
    unit = None
    if bracketed := _BRACKETED_UNIT.search(heading):
        heading, written = heading[: bracketed.start()], bracketed[1].strip().casefold()
        unit = _UNITS.get(written, written) or None
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-zXYZ])(?=[A-Z][a-zA-Z])", " ", heading).casefold())
    if len(words) > 1 and not bracketed and words[-1] in _UNITS:
        unit = _UNITS[words.pop()]
    return "".join(words), unit
