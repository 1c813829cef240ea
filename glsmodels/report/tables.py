"""A document of tables and notes, in text, HTML, LaTeX and Markdown."""

import csv
import html
import io
import locale
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

lazy from tabulate import tabulate  # a tenth of the import time, which most programs never need

WIDTH = 80

#: The symbols of the package's own wording, in ASCII and in LaTeX.
_SYMBOLS = {
    "–": ("-", "--"),
    "−": ("-", "$-$"),
    "…": ("...", r"\dots{}"),
    "×": ("x", r"$\times$"),
    "±": ("+/-", r"$\pm$"),
    "²": ("^2", "$^2$"),
    "Σ": ("Sigma", r"$\Sigma$"),
    **{
        letter: (name, f"$\\{name}$")
        for letter, name in zip("βθλρστχ", ("beta", "theta", "lambda", "rho", "sigma", "tau", "chi"))
    },
}
_ASCII = str.maketrans({symbol: plain for symbol, (plain, _) in _SYMBOLS.items()})
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    **{symbol: latex for symbol, (_, latex) in _SYMBOLS.items()},
}


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text. The first column names the rows; without headers, rows are (label, value) pairs."""

    rows: Sequence[Sequence[str]]
    headers: Sequence[str] = ()
    title: str = ""

    def as_text(self, in_columns: bool = False) -> str:
        """Plain text. Pairs are set `in_columns` of two if they fit."""
        spell = _speller()
        table = Table([[*map(spell, row)] for row in self.rows], [*map(spell, self.headers)])
        body = _text_table(table) if self.headers else _text_pairs(table, in_columns)
        return f"{spell(self.title)}\n{body}" if self.title else body

    def as_html(self) -> str:
        """An HTML table."""
        caption = f"<caption>{html.escape(self.title)}</caption>" if self.title else ""
        return _tabulate(self, "unsafehtml", html.escape).replace("<table>", "<table>" + caption, 1)

    def as_latex_tabular(self) -> str:
        """A LaTeX ``tabular``, without the title."""
        return _tabulate(self, "latex_raw", _latex)

    def as_csv(self) -> str:
        """Comma-separated values, without the title."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(self.data)
        return text.getvalue()

    @property
    def data(self) -> list[list[str]]:
        """The headers, if there are any, and then the rows."""
        return [list(row) for row in (self.headers, *self.rows) if row]

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


@dataclass(frozen=True, repr=False)
class Summary:
    """Tables that print as text, show in a notebook, and convert to other formats."""

    title: str
    tables: list[Table]
    notes: list[str] = field(default_factory=list)

    def as_text(self) -> str:
        """Plain text, within 80 columns for ordinary names. Symbols that the console lacks are spelt out."""
        spell = _speller()
        parts = [table.as_text(in_columns=i > 0) for i, table in enumerate(self.tables)]
        if self.notes:
            parts.append(
                "\n".join(textwrap.fill(spell(n), WIDTH, subsequent_indent="  ") for n in self.notes)
            )
        body = "\n\n".join(parts)
        rule = "=" * min(max(map(len, body.splitlines())), WIDTH)
        return f"{spell(self.title)}\n{rule}\n{body}" if self.title else body

    def as_html(self) -> str:
        """An HTML fragment."""
        parts = [f"<h4>{html.escape(self.title)}</h4>"] if self.title else []
        parts += [table.as_html() for table in self.tables]
        return "\n".join(["<div>", *parts, *(f"<p>{html.escape(note)}</p>" for note in self.notes), "</div>"])

    def as_latex(self) -> str:
        """A LaTeX fragment that needs no package."""
        parts = [rf"\noindent\textbf{{{_latex(self.title)}}}"] if self.title else []
        for table in self.tables:
            parts += [rf"\noindent\emph{{{_latex(table.title)}}}"] if table.title else []
            parts.append("\\noindent\n" + table.as_latex_tabular())
        return "\n\n\\medskip\n".join([*parts, *(rf"\noindent {_latex(note)}" for note in self.notes)])

    def as_csv(self) -> str:
        """Comma-separated values, with a blank line between tables."""
        tables = [Table([[self.title]] if self.title else []), *self.tables, Table([[n] for n in self.notes])]
        titled = (Table([[own.title]] * bool(own.title) + own.data) for own in tables if own.rows)
        return "\n".join(own.as_csv() for own in titled)

    def as_markdown(self) -> str:
        """Markdown with pipe tables."""
        parts = [f"**{_markdown(self.title)}**"] if self.title else []
        for table in self.tables:
            parts += [f"*{_markdown(table.title)}*"] if table.title else []
            parts.append(
                _tabulate(Table(table.rows, table.headers or ["", ""]), "pipe", _markdown, not table.headers)
            )
        return "\n\n".join([*parts, *map(_markdown, self.notes)])

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _speller() -> Callable[[str], str]:
    """A function that gives text which the console, and a file opened without an encoding, can take."""
    console = getattr(sys.stdout, "encoding", None) or "utf-8"
    symbols, encodings = "".join(_SYMBOLS), (console, locale.getpreferredencoding(False))
    spelling = {} if all(symbols.encode(e, "replace").decode(e) == symbols for e in encodings) else _ASCII
    return lambda text: text.translate(spelling).encode(console, "backslashreplace").decode(console)


def _latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in text)
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped  # or the \\ before would take it


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", html.escape(text, quote=False))


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


def _tabulate(
    table: Table, style: Any, escape: Any = str, is_text: bool = False, numbers: str = "right"
) -> str:
    rows = [[escape(_one_line(cell)) for cell in row] for row in table.rows]
    count = len(table.headers) or 2
    align = ["left"] + ["left" if is_text or not table.headers else numbers] * (count - 1)
    headers = [escape(_one_line(header)) for header in table.headers]
    return tabulate(rows, headers, style, disable_numparse=True, colalign=align if rows else None)


def _text_table(table: Table) -> str:
    """Numbers line up on their points. A name that is too long for the width gets a line of its own."""
    columns = [_on_points([row[j] for row in table.rows]) for j in range(1, len(table.headers))]
    widths = [max(len(header), *map(len, column), 0) for header, column in zip(table.headers[1:], columns)]
    room = WIDTH - sum(widths) - 2 * len(widths)
    room = room if room > 0 else WIDTH  # the numbers alone are too wide
    names = [_one_line(row[0]) for row in table.rows]
    # With the headers as a row, tabulate adds no padding of its own; the mark guards trailing spaces.
    cells = [table.headers, *zip((name if len(name) <= room else "" for name in names), *columns)]
    body = _tabulate(
        Table([[cell.replace(" ", "\ue000") for cell in row] for row in cells], [""] * len(widths) + [""]),
        "plain",
    )
    header, *lines = (line.replace("\ue000", " ").rstrip() for line in body.split("\n")[1:])
    lines = [line if len(name) <= room else f"{name}\n{line}" for name, line in zip(names, lines)]
    return "\n".join([header, "-" * max(map(len, body.split("\n"))), *lines])


def _on_points(cells: list[str]) -> list[str]:
    tails = [
        len(re.sub(r"^\(?-?[\d,]*", "", cell)) if "e" not in cell and cell not in ("–", "-") else -1
        for cell in cells
    ]
    padded = [cell + " " * (max(tails) - tail if tail >= 0 else 0) for cell, tail in zip(cells, tails)]
    return padded if max(map(len, padded), default=0) <= 12 else cells


def _text_pairs(table: Table, in_columns: bool) -> str:
    """Labels and values, in two columns if that is asked for and they fit."""
    pairs = [(label + ":", _one_line(value)) for label, value in table.rows]
    indent = max(len(label) for label, _ in pairs) + 1
    if any(len(value) > WIDTH // 2 - indent - 2 for _, value in pairs) or not in_columns:
        lines = (
            textwrap.fill(
                value,
                WIDTH,
                initial_indent=label.ljust(indent),
                subsequent_indent=" " * indent,
                break_on_hyphens=False,
            )
            for label, value in pairs
        )
        return "\n".join(lines)
    cells, half = [label.ljust(indent) + value for label, value in pairs], (len(pairs) + 1) // 2
    return "\n".join(
        (left.ljust(WIDTH // 2) + right).rstrip() for left, right in zip(cells[:half], [*cells[half:], ""])
    )
