"""The names that the manual shows keep working. A break needs an upgrade step in CHANGELOG.md."""

import ast
import re
from pathlib import Path

import pytest

import hornbeam as hb
from tests.public_surface import add_to_record, recorded, surface

CHANGELOG = Path(__file__).resolve().parents[1] / "CHANGELOG.md"
# A fenced block is matched whole, so that a comment in it is not taken for a heading.
HEADING_OR_CODE = re.compile(r"^(#+) ([^\n]*)|^```(.*?)^```|`([^`]+)`", re.MULTILINE | re.DOTALL)
NOT_A_NAME = re.compile(r"^hornbeam\.|(keyword|argument \d+): | choice | column |=.*| \(default .*")
NAME = re.compile(r"^hornbeam \w+|[-\w]+(?:\.\d+)?")


def names_in(line):
    """From the outside in, such as a class, its method and that method's parameter."""
    return tuple(NAME.findall(NOT_A_NAME.sub(lambda match: " " * bool(match.start()), line)))


def broken_names(released, now):
    """For each line that is gone, its outermost name that is gone. For a new default or place, its last."""
    present = {names[:end] for names in map(names_in, now) for end in range(1, len(names) + 1)}
    broken = {}
    for line in released - now:
        names = names_in(line)
        broken[line] = next(
            (name for at, name in enumerate(names, 1) if names[:at] not in present), names[-1]
        )
    return broken


def code_under_upgrading(changelog):
    code, depth = [], None
    for hashes, title, fenced, inline in HEADING_OR_CODE.findall(changelog):
        if hashes and (depth is None or len(hashes) <= depth):
            depth = len(hashes) if title.startswith("Upgrading") else None
        elif depth is not None:
            code.append(title or fenced or inline)
    return "\n".join(code)


def unannounced(released, now, changelog):
    code = code_under_upgrading(changelog)
    return {
        line: name
        for line, name in sorted(broken_names(released, now).items())
        if not re.search(rf"(?<![-\w]){re.escape(name)}(?![-\w])", code)
    }


def test_whatever_was_released_still_works_or_has_an_upgrade_step():
    changelog = CHANGELOG.read_text("utf-8") if CHANGELOG.exists() else ""
    assert unannounced(recorded(), surface(), changelog) == {}, (
        'Keep these working, or give each name in backticks under an "Upgrading" heading of CHANGELOG.md.'
    )


RELEASED = {
    "hornbeam.Beam",
    "hornbeam.Beam(keyword: width=160)",
    "Rule.mask",
    "Rule.mask(argument 1: table)",
    "Rules.to_frame() column rate_low",
    "hornbeam fit --seed (default 0)",
    "hornbeam fit choice bart",
    "hornbeam fit argument 1: TABLE",
    "hornbeam predict --json .predictions[].quantile_0.5",
}
OWNERS = {"Rule.text", "Rules.to_frame", "hornbeam predict --json .predictions"}


@pytest.mark.parametrize(
    ("gone", "added", "name"),
    [
        ("width", set(), "width"),
        ("width", {"hornbeam.Beam(keyword: width=80)"}, "width"),
        ("Beam", set(), "Beam"),
        ("mask", set(), "mask"),
        ("table", {"Rule.mask(argument 2: table)"}, "table"),
        ("rate_low", set(), "rate_low"),
        ("--seed", {"hornbeam fit --seed (default 1)"}, "--seed"),
        ("bart", set(), "bart"),
        ("TABLE", set(), "TABLE"),
        ("hornbeam fit", set(), "hornbeam fit"),
        ("quantile", set(), "quantile_0.5"),
    ],
)
def test_a_break_is_noticed_until_it_is_named(gone, added, name):
    now = {line for line in RELEASED if gone not in line} | OWNERS | added
    assert set(unannounced(RELEASED, now, "").values()) == {name}
    assert unannounced(RELEASED, now, f"## Upgrading\n\n- Replace `{name}`.") == {}


@pytest.mark.parametrize(
    ("changelog", "counts"),
    [
        ("## 0.2\n### Upgrading from 0.1\n#### Searches\nDrop `Beam(width=1)`.", True),
        ("## Upgrading\n```python\n# Before\nBeam(width=1)\n```", True),
        ("## Changed\n`width` is gone.", False),
        ("## Upgrading\nNothing.\n## Fixed\n`width`", False),
        ("## Upgrading\nThe width of intervals is new.", False),
        ("## Upgrading\n`interval_width`, `--width`", False),
    ],
)
def test_only_the_whole_name_as_code_under_the_heading_counts(changelog, counts):
    now = {line for line in RELEASED if "width" not in line}
    assert (unannounced(RELEASED, now, changelog) == {}) == counts


def test_a_new_name_needs_no_record():
    assert unannounced(RELEASED, RELEASED | {"hornbeam.Beam(keyword: depth=1)"}, "") == {}


def test_recording_a_release_loses_no_line(tmp_path):
    record = tmp_path / "record.txt"
    record.write_text("gone\nkept\n")
    add_to_record({"kept", "new"}, record)
    assert recorded(record) == {"gone", "kept", "new"}


def test_type_checkers_see_each_name_where_it_lives():
    tree = ast.parse(Path(hb.__file__).read_text("utf-8"))
    imports = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hornbeam.")
    ]
    assert {alias.name: node.module for node in imports for alias in node.names} == {
        name: getattr(hb, name).__module__ for name in hb.__all__
    }
