"""`help()` and an editor are enough to use any public name: docstrings agree with the code, and run."""

from dataclasses import dataclass
from typing import Any, overload

import matplotlib
import pytest
from matplotlib import pyplot
from sklearn.base import BaseEstimator, is_classifier

import hornbeam as hb
from tests import docstring_checks as checks
from tests.cli.conftest import homes
from tests.public_surface import NEVER_CONSTRUCTED

EXPORTED = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (hb, hb.plot, hb.examples)
    for name in module.__all__
}
CALLED = {name: thing for name, thing in EXPORTED.items() if thing not in NEVER_CONSTRUCTED}
# ArviZ's type for it depends on ArviZ's version.
MAY_RETURN_ANY = {"to_arviz"}


def reachable():
    """The exports, their methods and properties, and the classes that these return or hold, and so on."""
    names, waiting = {}, list(EXPORTED.items())
    while waiting:
        name, thing = waiting.pop(0)
        if thing in names:
            continue
        names[thing] = name
        if isinstance(thing, type):
            waiting += [(each.__qualname__, each) for each in checks.members(thing, "hornbeam").values()]
            annotations = checks.fields(thing).values()
        else:
            annotations = [thing.__annotations__.get("return")]
        kinds = {kind for each in annotations for kind in checks.classes_in(each, thing.__module__)}
        waiting += [(kind.__name__, kind) for kind in kinds if kind.__module__.startswith("hornbeam.")]
    return {name: thing for thing, name in names.items()}


PUBLIC = reachable()
CLASSES = {name: thing for name, thing in PUBLIC.items() if isinstance(thing, type)}
FUNCTIONS = {name: thing for name, thing in PUBLIC.items() if name not in CLASSES}


def faults_among(things, check):
    return [f"{name}: {fault}" for name, thing in sorted(things.items()) for fault in check(thing)]


def attributes_of(kind):
    if not issubclass(kind, BaseEstimator):
        return list(checks.fields(kind))
    table, model = homes(), kind(n_trees=5, n_draws=8, n_burn=4, random_state=0)
    needs = {hb.CausalForest: {"treatment": table["sold"]}, hb.SurvivalForest: {"event": True}}.get(kind, {})
    model.fit(table.select("area", "place"), table["sold" if is_classifier(model) else "price"], **needs)
    return checks.fitted_attributes(model)


def test_the_walk_reaches_results_that_are_not_exported():
    of_networks = {"Part", "Finding", "NextTest", "Statistics", "Part.to_dict", "Network.from_pgmpy"}
    of_tables = {"Group", "Importance", "PartialDependence", "ShapValues", "Reasons", "Rules.rate"}
    assert of_networks | of_tables <= PUBLIC.keys()


def test_every_name_has_a_summary_and_stands_alone():
    assert faults_among(PUBLIC, checks.summary_faults) == []


def test_args_are_the_parameters():
    assert faults_among(FUNCTIONS | CALLED, checks.argument_faults) == []


@pytest.mark.parametrize("name", sorted(CLASSES))
def test_attributes_are_the_fields(name):
    kind = CLASSES[name]
    assert checks.attribute_faults(kind, attributes_of(kind), is_constructed=name in CALLED) == []


def test_return_types_are_real():
    typed = {name: each for name, each in FUNCTIONS.items() if each.__name__ not in MAY_RETURN_ANY}
    assert faults_among(typed, checks.return_faults) == []


def test_whatever_users_call_has_an_example():
    assert [name for name, thing in CALLED.items() if not checks.has_example(thing)] == []


@pytest.mark.parametrize("name", sorted(name for name in PUBLIC if ">>>" in (PUBLIC[name].__doc__ or "")))
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    reports = checks.doctest_faults(PUBLIC[name])
    pyplot.close("all")
    assert not reports, "".join(reports)


def documented(text):
    def scale(values, *, by=2, **options): ...

    scale.__doc__ = text
    return scale


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("Scale values.\n\nMore.", []),
        (None, ["has no docstring"]),
        ("Scale\nvalues.", ["its summary is not one line"]),
        ("Scale values: see docs/scale.md.", ["points to the manual, which is not installed"]),
    ],
)
def test_a_wrong_summary_is_noticed(text, faults):
    assert checks.summary_faults(documented(text)) == faults


def test_a_docstring_that_python_supplies_does_not_count():
    @dataclass
    class Bare:
        size: int

    class Inheriting(hb.HornbeamError): ...

    assert checks.summary_faults(Bare) == checks.summary_faults(Inheriting) == ["has no docstring"]


@pytest.mark.parametrize(
    ("lines", "faults"),
    [
        (["values: A.", "by: B,", "    size: continued.", "**options: C."], []),
        (["values: A.", "**options: C."], ["Args lacks by"]),
        (["values: A.", "by:", "**options: C."], ["Args lacks by"]),
        (["values: A.", "by: B.", "options: C.", "to: D."], ["Args has to, which does not exist"]),
        (["values: A.", "by: B.", "by: B.", "options: C."], ["Args repeats by"]),
    ],
)
def test_wrong_args_are_noticed(lines, faults):
    text = "Scale values.\n\nArgs:\n" + "".join(f"    {line}\n" for line in lines) + "\nReturns:\n    by: E."
    assert checks.argument_faults(documented(text)) == faults


def test_wrong_attributes_are_noticed():
    @dataclass
    class Box:
        """A box.

        Attributes:
            width: Across.
            area: A property.
            colour: Removed.
        """

        width: int
        height: int
        _cache: dict

        @property
        def area(self): ...

    stale, names = "Attributes has colour, which does not exist", list(checks.fields(Box))
    assert checks.attribute_faults(Box, names, is_constructed=False) == ["Attributes lacks height", stale]
    assert checks.attribute_faults(Box, names, is_constructed=True) == [stale]


def test_an_undocumented_fitted_attribute_is_noticed():
    class Model:
        """A model."""

        def __init__(self):
            self.option, self.slope_, self._private_ = 1, 2, 3

        @property
        def error_(self): ...

    names = checks.fitted_attributes(Model())
    assert checks.attribute_faults(Model, names, is_constructed=True) == ["Attributes lacks slope_"]
    properties = checks.members(Model, __name__.partition(".")[0])
    assert faults_among(properties, checks.summary_faults) == ["error_: has no docstring"]


@pytest.mark.parametrize(
    ("annotations", "faults"),
    [
        ({}, ["has no return type"]),
        *(({"return": vague}, ["returns Any"]) for vague in (Any, Any | None, "Any", "int | typing.Any")),
        *(({"return": real}, []) for real in (None, dict[str, Any], "dict[str, Any]", "pl.DataFrame")),
    ],
)
def test_a_vague_return_type_is_noticed(annotations, faults):
    function = documented("Scale values.")
    function.__annotations__ = annotations
    assert checks.return_faults(function) == faults


def test_missing_and_vague_overloads_are_noticed():
    def without(backend) -> list | dict: ...

    @overload
    def vague(backend: int) -> list: ...
    @overload
    def vague(backend: str) -> Any: ...
    def vague(backend) -> list | dict: ...

    assert checks.return_faults(without) == ["has no overload for each backend"]
    assert checks.return_faults(vague) == ["returns Any"]


@pytest.mark.parametrize("text", ["Add.", "Add.\n\nExample:\n    Try it.", "Add.\n\n>>> 1 + 1\n2"])
def test_a_missing_example_is_noticed(text):
    assert not checks.has_example(documented(text))


@pytest.mark.parametrize(("code", "n_faults"), [("1 + 1", 0), ("1 + 2", 1), ("len(hb.__name__) // 4", 1)])
def test_an_example_that_is_wrong_or_lacks_its_import_is_noticed(code, n_faults):
    function = documented(f"Add.\n\nExample:\n    >>> {code}\n    2")
    assert checks.has_example(function)
    assert len(checks.doctest_faults(function)) == n_faults
