"""A table file as the origin of text: messages give its lines, and advise its reading options."""

from collections.abc import Mapping

import polars as pl

from hornbeam.table.origin import Origin, Problem
from hornbeam.table.spelling import DAY_FIRST, MONTH_FIRST
from hornbeam.tablefile.opening import TableFile
from hornbeam.tablefile.options import ReadOptions


class FileOrigin(Origin):
    def __init__(self, file: TableFile, options: ReadOptions) -> None:
        super().__init__(file.notices)
        self._file, self._options = file, options
        order = {True: DAY_FIRST, False: MONTH_FIRST, None: None}[options.day_first]
        self.stated_notations = [notation for notation in (options.decimal, order) if notation is not None]
        self.separator, self.stated_blanks = file.separator, options.blanks
        self.lines = pl.Series(dtype=pl.Int64)  # the file's line or row for each of the rows being read
        self.file_names: Mapping[str, str] = {}  # the file's names for a model's columns

    def row_name(self, row: int) -> str:
        return f"{self._file.row_noun} {self.lines[row]}"

    def cell_name(self, column: str, row: int) -> str:
        return f"{self._file.name}, {self.row_name(row)}: column {column!r}"

    def remedy(self, problem: Problem, column: str) -> str:
        spell = self._options.spell

        def as_type(kind: str) -> str:
            return spell("types", {column: kind})

        return {
            "odd cells": f"; {as_type('category')} keeps every cell as it is.",
            "text": f"; {spell('blanks')} names such cells as blanks.",
            "misfit": f". Correct it, or name it as a blank with {spell('blanks')}.",
            "kept NA": f"; {spell('blanks', 'NA')} makes it a blank.",
            "decimal mark": f". Pass {spell('decimal', '.')} or {spell('decimal', ',')}",
            "assumed point": f"; {spell('decimal', ',')} changes that.",
            "date order": f". Pass {spell('day_first', True)} or {spell('day_first', False)}",
            "year first": f". If the day does, pass {spell('day_first', True)}; else write four digits.",
            "lost NA": f"; {as_type('category')} keeps it.",
            "units": f". Use one unit, or pass {as_type('category')} to keep every cell as it is.",
            "lists": f"; {as_type('number')} reads numbers.",
            "day numbers": f"; {as_type('date')} reads them as dates.",
        }[problem]

    def typed_numbers(self, column: str) -> pl.Series | None:
        return self._file.typed_numbers(self.file_names.get(column, column), self.lines)
