"""`Result`: the base class that renders the result of every analysis."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

lazy from matplotlib.figure import Figure

from urnest.reporting.records import Backend, Record, build_dataframe, convert_to_json_value
from urnest.reporting.tables import Section
from urnest.reporting.text import escape_html, escape_unprintable
lazy from urnest.data.export import escape_json, format_csv
lazy from urnest.reporting.figures import add_caption, save_figure
lazy from urnest.reporting.html import format_page


class Result(ABC):
    """The result of an analysis. It prints as tables in a terminal and in a notebook.

    A subclass defines `headline`, `get_records` and `draw_figure`, and may override `notes`,
    `get_tables` and `get_json_fields`. This class renders text, HTML, JSON, CSV and dataframes.

    Examples
    --------
    >>> import urnest as ur
    >>> result = ur.estimate([3.1, 2.8, 3.4, 2.9], "mean", rng=0)
    >>> result.to_dataframe()["statistic"].to_list()
    ['mean', 'next observation']
    """

    _units: Mapping[str, str] = frozendict()

    # What a subclass supplies

    @property
    @abstractmethod
    def headline(self) -> str:
        """The main finding in a sentence."""

    @abstractmethod
    def get_records(self) -> Sequence[Record]:
        """Return the rows of the main table, each a mapping of column names to plain values."""

    @abstractmethod
    def draw_figure(self) -> Figure:
        """Return a new figure of the result, from a function in `urnest.reporting.plots`."""

    @property
    def notes(self) -> list[str]:
        """Caveats about the data and the method, a sentence each."""
        return []

    @property
    def warnings(self) -> list[str]:
        """Failed checks that invalidate the result, a sentence each. They precede the tables."""
        return []

    def get_tables(self) -> list[Section]:
        """Return the formatted tables for text and HTML. By default, the records."""
        return [Section.from_records(self.headline, None, self.get_records())]

    def get_json_fields(self) -> dict[str, Any]:
        """Return the content of `to_dict`, which may still hold NumPy values and infinities."""
        return {"records": list(self.get_records()), "notes": self.notes}

    # What this class renders

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain Python values.

        Returns
        -------
        dict
            The fields that the command prints with `--json`. An infinite or NaN number is None.
        """
        fields: dict[str, Any] = convert_to_json_value(self.get_json_fields())
        return fields | {"units": dict(self._units)} if self._units else fields

    def to_json(self) -> str:
        """Return `to_dict` as JSON.

        Returns
        -------
        str
            Indented JSON. A label that JSON has no type for, such as a date, is a string.
        """
        return escape_json(json.dumps(self.to_dict(), indent=2, allow_nan=False, default=str))

    def to_dataframe(self, backend: Backend = "polars") -> Any:
        """Return the main table, with unrounded numbers.

        Parameters
        ----------
        backend : {"polars", "pandas", "pyarrow"}, default "polars"
            The library of the table.

        Returns
        -------
        polars.DataFrame, pandas.DataFrame or pyarrow.Table
            A row for each record, such as each statistic of each group.
        """
        return self._build_dataframe(backend)

    def _build_dataframe(self, backend: Backend) -> Any:
        """A result with long columns overrides this, to avoid a record for each row."""
        return build_dataframe(self.get_records(), backend)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the main table as CSV, with text that a spreadsheet would evaluate escaped.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        """
        Path(path).write_text(format_csv(self.to_dataframe()), encoding="utf-8", newline="")

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """Draw the result.

        Parameters
        ----------
        path : str or os.PathLike, optional
            A file to save the figure to. Its extension selects the format.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which pyplot does not manage.
        """
        figure = self.draw_figure()
        if captions := self.warnings + self._describe_units():
            add_caption(figure, escape_unprintable(" ".join(captions)))
        if path is not None:
            save_figure(figure, path)
        return figure

    def report(self, path: str | PathLike[str], seed: int | None = None) -> None:
        """Write a self-contained HTML page with the headline, tables, notes and plot.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        seed : int, optional
            The seed to state in the footer.
        """
        title, *others = dict.fromkeys([*self.warnings, self.headline])
        body = "".join(f"<p>{escape_html(text)}</p>" for text in others) + self._format_html_body()
        page = format_page(title, body, self.plot(), seed)
        Path(path).write_text(page, encoding="utf-8")

    def with_units(self, units: Mapping[str, str]) -> Self:
        """Return a copy whose text, HTML, JSON and plot state the unit of each input column."""
        result = copy.copy(self)
        object.__setattr__(result, "_units", frozendict(units))  # subclasses may be frozen
        return result

    def _describe_units(self) -> list[str]:
        return [f"The unit of {name} is {unit}." for name, unit in self._units.items()]

    def _collect_notes(self) -> list[str]:
        return self._describe_units() + self.notes

    def __repr__(self) -> str:
        tables = [section.to_text() for section in self.get_tables()]
        warnings = [f"WARNING: {escape_unprintable(warning)}" for warning in self.warnings]
        return "\n\n".join([*warnings, *tables, *map(escape_unprintable, self._collect_notes())])

    def _repr_html_(self) -> str:
        warnings = (f"<p><strong>{escape_html(text)}</strong></p>" for text in self.warnings)
        return "".join(warnings) + self._format_html_body()

    def _format_html_body(self) -> str:
        tables = "".join(section.to_html() for section in self.get_tables())
        return tables + "".join(f"<p>{escape_html(note)}</p>" for note in self._collect_notes())
