"""Tables of formatted cells, rendered as text or HTML."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from urnest.reporting.records import Record
from urnest.reporting.text import escape_html, escape_unprintable, format_table


class Section(NamedTuple):
    """A titled table. Its cells are plain text, which the renderers escape."""

    title: str
    rule: str | None
    """The description of the rule behind the table, if there is a single one."""
    rows: list[list[str]]
    """The header row, then the body."""

    @classmethod
    def from_records(
        cls, title: str, rule: str | None, records: Sequence[Record], header: Sequence[str] = ()
    ) -> Self:
        """Build a table with a row for each record. `header` defaults to the records' keys."""
        names = list(header or dict.fromkeys(name for record in records for name in record))
        body = [[_format_cell(record.get(name)) for name in names] for record in records]
        return cls(title, rule, [names, *body])

    def _get_captions(self) -> list[str]:
        return [] if self.rule is None else [f"Rule: {self.rule}"]

    def to_text(self) -> str:
        heading = "\n".join(map(escape_unprintable, [self.title, *self._get_captions()]))
        return f"{heading}\n\n{format_table(self.rows)}"

    def to_html(self) -> str:
        captions = "".join(f"<p>{escape_html(caption)}</p>" for caption in self._get_captions())
        header = _format_html_row(self.rows[0], "th")
        body = "".join(_format_html_row(cells, "td") for cells in self.rows[1:])
        return (
            f"<h2>{escape_html(self.title)}</h2>{captions}"
            f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
        )


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _format_html_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape_html(cell)}</{tag}>" for cell in cells) + "</tr>"
