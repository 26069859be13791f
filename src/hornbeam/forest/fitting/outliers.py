"""Finding the few targets that are too wild to be real, such as a code for a blank or a slipped digit.

One such target would inflate the noise until the trees fitted nothing else. It stands alone beyond a wide
gap, as `gaps.py` finds. A row that anything known of it sets apart is no outlier.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.checks import is_auto, switch
from hornbeam.display import first_few
from hornbeam.errors import warn
from hornbeam.forest.families.base import Family
from hornbeam.forest.fitting.gaps import CHANCE, MAX_WILD, beyond_gap
from hornbeam.forest.fitting.inputs import Inputs
from hornbeam.forest.fitting.set_apart import set_apart
from hornbeam.forest.fitting.training import Training

_BLANK_CODE = re.compile(r"-?(9+[678]?(\.9+)?|77+|88+)")  # such as 9999, -999, 998, 99.9 or 777
_CHANCE_FOR_A_CODE = CHANCE / 10  # A code is seldom real, and one that stays ruins the fit.
_DEAREST = 100  # Among prices, a run of nines is a code only at this many times the highest of the others.


def without_outliers(
    inputs: Inputs, training: Training, drop_outliers: Any, family: Family | None
) -> tuple[Training, np.ndarray]:
    """Leave the outliers out, in place and with a warning. Also return their places in the user's table.

    With "auto", only those that are codes for a blank are left out.
    """
    y, rows, file = training.target.y, np.empty(0, np.intp), inputs.values["target"].file
    if switch("drop_outliers", drop_outliers, auto=True):
        rows = find_outliers(inputs, training, y, family)
    if is_auto(drop_outliers):
        rows = rows[[_is_code(value) for value in y[rows]]] if len(rows) else rows
    if len(rows) == 0:
        return training, rows
    positions, first = np.unique(
        rows if training.positions is None else training.positions[rows], return_index=True
    )
    places = [
        f"row {row:,} (from 0)" if file is None else f"data row {row + 1:,} of {file}" for row in positions
    ]
    listed = first_few(
        [f"{value} in {place}" for value, place in zip(y[rows[first]], places, strict=True)], MAX_WILD
    )
    remedy = (
        "set drop_outliers=False" if file is None else "add --keep-outliers, or drop_outliers=False in Python"
    )
    warn(f"Left out as far beyond all the other targets: {listed}. If that is real, {remedy}.")
    return training.take(np.delete(np.arange(training.n_rows), rows), in_place=True), positions


def find_outliers(
    inputs: Inputs, training: Training, y: np.ndarray, family: Family | None = None
) -> np.ndarray:
    """The rows, in order, whose `y` is an outlier on the scale that `family` models, or on its own."""
    training = replace(training, target=(target := replace(training.target, y=y)))
    y = y if family is None else family.transformed(y)
    # However many rows hold a code for a blank, the gap is judged as if one did.
    codes = _rows_of_codes(target.y)
    is_judged = np.ones(len(y), bool)
    for rows in codes:
        is_judged[rows[1:]] = False
    judged = np.flatnonzero(is_judged)
    wild = judged[beyond_gap(y[judged], len(codes))]
    if target.exposure is not None:
        wild = np.intersect1d(wild, judged[beyond_gap((y / target.exposure)[judged], len(codes))])
    codes = [rows for rows in codes if rows[0] in wild]
    wild = np.setdiff1d(wild, [rows[0] for rows in codes])
    if training.has_frequency_weights:  # A few pieces may hold many cases.
        row_of = np.arange(len(y)) if training.positions is None else training.positions
        wild = wild[training.count_cases(row_of, 0)[row_of[wild]] <= MAX_WILD]
    is_high = y[wild] > np.median(y)
    errors = [
        np.setdiff1d(side, set_apart(inputs, training, side)) for side in (wild[is_high], wild[~is_high])
    ]
    errors += [rows for rows in codes if not _is_real(inputs, training, rows)]
    return np.sort(np.concatenate(errors))


def _is_code(value: float) -> bool:
    return bool(_BLANK_CODE.fullmatch(f"{value:.12g}"))


def _rows_of_codes(y: np.ndarray) -> list[np.ndarray]:
    """The rows of each code that several hold, among the values at either end. Most rows hold no code."""
    values, counts = np.unique(y, return_counts=True)
    is_common = (counts > 1) & (counts < len(y) / 2)
    is_common[MAX_WILD:-MAX_WILD] = False
    codes = [value for value in values[is_common] if _is_code(value)]
    if codes and _are_prices(others := y[~np.isin(y, codes)]):
        codes = [code for code in codes if not 0 < code < _DEAREST * others.max()]
    return [np.flatnonzero(y == code) for code in codes]


def _are_prices(y: np.ndarray) -> bool:
    """Whether most values end as 49, 4.99 and 4.95 do, so that one of 99 or 999 is nothing strange."""
    sample = y[:: len(y) // 1000 + 1]
    return sum(f"{value:.6g}".endswith(("9", ".95")) for value in sample) > len(sample) / 2


def _is_real(inputs: Inputs, training: Training, rows: np.ndarray) -> bool:
    """Whether most of a code's rows are set apart, as a price of 999 would be. A sample of them shows it."""
    sample = np.random.default_rng(0).permutation(rows)[: 2 * MAX_WILD]
    return len(set_apart(inputs, training, sample, _CHANCE_FOR_A_CODE)) > len(sample) / 2
