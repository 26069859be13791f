"""Finding a family by its name. Any subclass of `Family` in this package that has a `name` is one."""

import functools
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any


def families_of(base: type) -> dict[str, Any]:
    """The families that extend `base`, by name."""
    _import_families()
    return {kind.name: kind for kind in _descendants(base) if "name" in vars(kind)}


@functools.cache
def _import_families() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")


def _descendants(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)
