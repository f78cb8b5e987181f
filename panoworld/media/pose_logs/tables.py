"""Text tables as programs write them and as spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.errors import InputError
from panoworld.media.pose_logs import cells
from panoworld.media.pose_logs.samples import Source

LONGEST_LINE = 65_536
SAMPLE_LINES = 200
"""The first row must come within this many lines that are not blank."""
BLOCK_LINES = 20_000
LINES_IN_A_CELL = 20
DELIMITERS = (";", "\t", ",", "|", None)
"""None is any run of white space."""
# A spreadsheet's errors start like comments.
_COMMENT = re.compile(r'[ \t"]*(?:#(?!N/A|NAME\?|[A-Z/0]+!)|%|//)')
_OPEN_QUOTE = re.compile(r'[,;\t]"[^"]*\Z')
_ONLY_NUMBERS = re.compile(r"[^\w#%]*\d[\d\W]*")
_PADDING = ' \t\n\xa0,;|"'

Line = tuple[int, str]


def open_text(data: bytes) -> io.TextIOWrapper:
    # Only numbers and ASCII names are read, so an accent in another encoding does no harm.
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace")


@dataclass(frozen=True)
class Table:
    data: bytes
    name: str
    delimiter: str | None
    decimal_comma: bool
    header: list[str] | None
    first_line: int
    first_row: list[str]

    @classmethod
    def find(cls, data: bytes, name: str, is_header: Callable[[list[str]], bool]) -> Table:
        """The table below any title and comments. `is_header` says whether a line's cells name known columns."""
        sample = list(itertools.islice(_lines(data, name), SAMPLE_LINES))
        body = [line for line in sample if not _is_comment(line[1])]
        delimiter = max(DELIMITERS, key=lambda candidate: _delimiter_score(body, candidate))
        if delimiter == "\t" and _is_aligned_by_hand(body):
            delimiter = None
        rows = [(number, _split(text, delimiter)) for number, text in body]
        counts = [sum(map(cells.is_meant_as_value, row)) for _, row in rows]
        starts = [at for at, (_, row) in enumerate(rows) if _is_data(row, counts[at], max(counts))]
        if not starts:
            raise InputError(name, "has no rows of numbers", "Give a pose log, such as lines of `t x y z qx qy qz qw`")
        first_line, first_row = rows[starts[0]]
        numbers = "".join(cell for _, row in rows[starts[0] :] for cell in row if cells.NUMBER.fullmatch(cell))
        above = [line for line in sample if line[0] < first_line]
        header = _find_header([text for _, text in above], delimiter, first_row, is_header)
        # Below a header, numbers with no words are a row, however badly it was typed.
        while header and above and _ONLY_NUMBERS.fullmatch(above[-1][1]):
            first_line = above.pop()[0]
        return cls(data, name, delimiter, "," in numbers and "." not in numbers, header, first_line, first_row)

    @property
    def width(self) -> int:
        """How many columns there are, not counting empty ones at the end."""
        return max(_filled_width(self.first_row), _filled_width(self.header or []))

    def label(self, column: int) -> str:
        named = self.header and column < len(self.header) and self.header[column]
        return f"column {_shown(named)}" if named else f"column {column + 1}"

    def rows(self) -> Iterator[Line]:
        for line in _lines(self.data, self.name):
            if line[0] >= self.first_line and not _is_comment(line[1]):
                yield line

    def words(self, column: int) -> dict[int, str]:
        """The cells of one column, by line number."""
        return {at: "".join(_split(text, self.delimiter)[column : column + 1]) for at, text in self.rows()}

    def read(self, columns: Sequence[int], time_column: int | None = None) -> tuple[Floats, Source, bool]:
        """Values (N, columns) with NaN for missing ones, their lines, and whether times were dates or hh:mm:ss."""
        blocks: list[Floats] = []
        numbers: list[Array] = []
        rows, clocked = self.rows(), set[bool]()
        while block := list(itertools.islice(rows, BLOCK_LINES)):
            values = self._read_plain(block, columns)
            if values is None:
                block = [line for line in block if not self._is_debris(line, columns)]
                values = np.array([self._read_row(line, columns, time_column, clocked) for line in block])
            blocks.append(values.reshape(-1, len(columns)))
            numbers.append(np.array([number for number, _ in block], dtype=int))
        return np.concatenate(blocks), Source(self.name, np.concatenate(numbers)), True in clocked

    def _read_plain(self, block: list[Line], columns: Sequence[int]) -> Floats | None:
        """The quick way, for a block of whole rows and finite numbers. None for any other."""
        texts = [text for _, text in block]
        if self.decimal_comma:
            texts = [text.translate(cells.SWAP_DECIMAL_MARKS) for text in texts]
        kinds = np.dtype([("", "f8" if column in columns else "U1") for column in range(len(self.first_row))])
        try:
            records = np.loadtxt(texts, kinds, comments=None, delimiter=self.delimiter, quotechar='"', ndmin=1)
            values = np.column_stack([records[f"f{column}"] for column in columns])
        except ValueError:
            return None
        return values if len(values) == len(block) and np.isfinite(values).all() else None

    def _is_debris(self, line: Line, columns: Sequence[int]) -> bool:
        """The header again, where logs were joined, or the half line that a recorder left when its power went."""
        row = _split(line[1], self.delimiter)
        short = len(row) < len(self.first_row) or (len(row) - 1 in columns and row[-1] in ("", "-"))
        return (short and not line[1].endswith("\n") and line[0] >= self.first_line + 10) or row == self.header

    def _read_row(self, line: Line, columns: Sequence[int], time_column: int | None, clocked: set[bool]) -> list[float]:
        at, row = line[0], _split(line[1], self.delimiter)
        if len(row) <= max(columns) or (len(row) > len(self.first_row) and _filled_width(row) > self.width):
            cause = f"line {at} has {_filled_width(row)} values instead of {self.width}"
            raise InputError(self.name, cause, "Correct it or delete it")
        values = []
        for column in columns:
            cell, is_clock = row[column], column == time_column and bool(cells.DATE_OR_TIME.fullmatch(row[column]))
            if is_clock:
                clocked.add(True)
            try:
                value = cells.clock_seconds(cell) if is_clock else cells.number(cell or "nan", self.decimal_comma)
            except ValueError:
                value = math.inf
            if math.isinf(value):
                raise self._bad_cell(at, column, cell, is_clock)
            values.append(value)
        return values

    def _bad_cell(self, line: int, column: int, cell: str, is_clock: bool) -> InputError:
        place = f"line {line} has {_shown(cell)} in {self.label(column)}"
        if is_clock:
            return InputError(self.name, f"{place}, which is no clear time", "Write it as 2024-12-31 23:59:59.5")
        fix = "Correct it or delete the line"
        if re.fullmatch(r"[-+]?\d[\d.,' \xa0\u202f]*", cell):
            fix = "Use one decimal mark throughout, and no thousands separators"
        return InputError(self.name, f"{place}, which is not a finite number", fix)


def _lines(data: bytes, name: str) -> Iterator[Line]:
    lines = enumerate(open_text(data), 1)
    for number, text in lines:
        if text.count('"') % 2 and _OPEN_QUOTE.search(text) and not _is_comment(text):
            # A quoted cell with line breaks in it, such as a pilot's note.
            for _, rest in itertools.islice(lines, LINES_IN_A_CELL):
                text = f"{text.rstrip()} {rest}"
                if rest.count('"') % 2:
                    break
            else:
                raise InputError(name, f"line {number} opens a quote that is not closed", "Correct it or delete it")
        if len(text) > LONGEST_LINE:
            cause = f"line {number} has {len(text)} characters, over the limit of {LONGEST_LINE}"
            raise InputError(name, cause, "Write one pose on each line", len(text), LONGEST_LINE)
        if text.lstrip(_PADDING):
            yield number, text


def _is_comment(text: str) -> bool:
    return bool(_COMMENT.match(text))


def _split(text: str, delimiter: str | None) -> list[str]:
    text = re.split(r"\s#\s", text, maxsplit=1)[0]
    if delimiter is None:
        return [cell.strip('"') for cell in text.split()]
    return [
        cell.strip() for cell in next(csv.reader([text.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _delimiter_score(body: list[Line], delimiter: str | None) -> float:
    """How many values it sets apart. Spaces count for less, since they also occur inside cells."""
    counts = (sum(map(cells.is_value, _split(text, delimiter))) for _, text in body)
    return sum(max(count - 1, 0) for count in counts) * (1 if delimiter else 0.7)


def _is_aligned_by_hand(body: list[Line]) -> bool:
    """Plain numbers, equally many on each line: two tabs together are then padding, not an empty cell."""
    rows = [_split(text, None) for _, text in body]
    return len(set(map(len, rows))) == 1 and all(map(cells.NUMBER.fullmatch, rows[-1]))


def _is_data(row: list[str], values: int, most_values: int) -> bool:
    """A title may hold a few numbers, but a row holds nothing else, or about as many as the other rows."""
    only_values = len(row) > 1 and values == sum(map(bool, row)) and bool(cells.NUMBER.fullmatch(row[0]))
    return only_values or (values >= (2 if len(row) == 3 else 3) and 2 * values > most_values)


def _find_header(
    above: list[str], delimiter: str | None, first_row: list[str], is_header: Callable[[list[str]], bool]
) -> list[str] | None:
    """The last line above the rows that names known columns, or else a plain line with a word for every column."""
    candidates = [_headings(text, delimiter) for text in above]
    width = _filled_width(first_row)
    for at in reversed(range(len(above))):
        headings = candidates[at]
        fits = _filled_width(headings) in (width, len(first_row)) or not (_is_comment(above[at]) or delimiter is None)
        if fits and is_header(headings):
            below = candidates[at + 1] if at + 1 < len(above) else []
            units = [unit.strip("[]()") for unit in below]
            if len(units) > 1 and all(map(cells.is_unit, filter(None, units))):
                units += [""] * (len(headings) - len(units))
            if len(units) == len(headings) and not any(map(cells.is_value, units)):
                return list(map(_with_unit, headings, units, strict=True))
            return headings
        if is_header(headings) and not _is_comment(above[at]):
            return headings
    return candidates[-1] if above and not _is_comment(above[-1]) and _filled_width(candidates[-1]) == width else None


def _with_unit(heading: str, unit: str) -> str:
    return f"{heading} [{unit}]" if unit.strip("-=") and not heading.endswith(("]", ")")) else heading


def _headings(text: str, delimiter: str | None) -> list[str]:
    if _is_comment(text):
        text = re.sub(r"^(\s*\"?)[#%/]+ *(?:[\w ]{1,40}: )?", r"\1", text)
    if delimiter is None:
        text = re.sub(r" (?=[\[(])", "", text).replace(",", " ")
    return _split(text, delimiter)


def _filled_width(row: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "…")
