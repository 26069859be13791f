import ast
from pathlib import Path

import hornbeam as hb
from tests.public_surface import pinned, surface


def test_the_public_surface_is_the_pinned_one():
    now, promised = surface(), pinned()
    assert sorted(promised - now) == [], "Programs rely on these. Keep them working."
    assert sorted(now - promised) == [], "Make these private, or pin them: python -m tests.public_surface"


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
