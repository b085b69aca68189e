"""Print text from outside as text: no markup, and no codes that a terminal would obey."""

import re
from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_OFF_TERMINAL = 10_000  # so that a line in a log file is never folded


def new_console(file: IO[str] | None = None) -> Console:
    console = Console(file=file, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _WIDTH_OFF_TERMINAL
    return console


def plain(value: object, style: str = "") -> Text:
    text = "" if value is None else str(value)
    return Text(_CONTROL.sub(lambda code: repr(code[0])[1:-1], text), style)


def print_table(
    console: Console, headers: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()
) -> None:
    """`right` holds the positions of the columns to align right."""
    table = Table(box=box.SIMPLE_HEAD if console.is_terminal else None, show_edge=False, pad_edge=False)
    numeric = set(right)
    for position, header in enumerate(headers):
        table.add_column(plain(header), justify="right" if position in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    if console.is_terminal:
        console.print(table)
        return
    with console.capture() as captured:
        console.print(table)
    console.out("\n".join(line.rstrip() for line in captured.get().splitlines()))


def outcome(word: str) -> Text:
    colours = {"loaded": "green", "built": "green", "failed": "bold red", "partly failed": "bold red"}
    return Text(word, colours.get(word, "yellow"))
