"""Rules about imports and privacy that import-linter cannot state."""

import ast
import functools
from pathlib import Path

import pytest

import hornbeam

ROOT = Path(hornbeam.__file__).parent
MODULES = {
    ".".join(("hornbeam", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for path in sorted(ROOT.rglob("*.py"))
}
COMPILING_DECORATORS = {"kernel", "helper", "inlined", "intrinsic"}
# A kernel has no business with the other packages, nor with `errors`, `checks` and their like.
PACKAGES_OF_KERNELS = {
    "decisions",
    "forest",
    "inference",
    "learn",
    "mre",
    "parallel",
    "rules",
    "search",
    "table",
}
MAX_LINES_OF_A_PLAIN_MODULE = 100


@functools.cache
def tree_of(module):
    return ast.parse(MODULES[module].read_text("utf-8"))


def package_of(module):
    return f"{module}.".split(".")[1]


def imports_of(module):
    """The modules of the package that it imports, in functions too."""
    found = set()
    for node in ast.walk(tree_of(module)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {member if member in MODULES else node.module for member in members}
    return found & MODULES.keys()


def reached_from(module):
    reached, waiting = set(), [module]
    while waiting:
        for imported in imports_of(waiting.pop()) - reached:
            reached.add(imported)
            if package_of(imported) != "jit":  # It imports more only to refuse or to compile.
                waiting.append(imported)
    return reached


def defines_a_kernel(module):
    return any(
        ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2] in COMPILING_DECORATORS
        for node in ast.walk(tree_of(module))
        if isinstance(node, ast.FunctionDef)
        for decorator in node.decorator_list
    )


def is_plain(module):
    """Whether it is a small module, such as one of array types or constants, that imports only `jit`."""
    return (
        package_of(module) in PACKAGES_OF_KERNELS
        and len(MODULES[module].read_text("utf-8").splitlines()) <= MAX_LINES_OF_A_PLAIN_MODULE
        and all(package_of(imported) == "jit" for imported in imports_of(module))
    )


def unfit_for_kernels(module):
    return sorted(
        imported
        for imported in reached_from(module)
        if not (package_of(imported) == "jit" or defines_a_kernel(imported) or is_plain(imported))
    )


@pytest.mark.parametrize("module", list(filter(defines_a_kernel, MODULES)))
def test_kernel_modules_import_only_kernel_modules(module):
    """A change to anything that a kernel's module imports, however indirectly, compiles the kernel again."""
    assert unfit_for_kernels(module) == []


def test_the_rule_for_kernels_would_refuse_a_driver():
    assert defines_a_kernel("hornbeam.mre.beam_growth")
    assert {"hornbeam.errors", "hornbeam.mre.problem"} <= set(unfit_for_kernels("hornbeam.mre.beam"))


# The standard library documents these, in spite of their underscores.
PUBLIC_WITH_AN_UNDERSCORE = {"_asdict", "_exit", "_fields", "_replace"}


def private_names_used(tree):
    """Underscore names taken from other objects and modules, by a dot, an import or `getattr`."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            names.append(node.attr)
        elif isinstance(node, ast.ImportFrom):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            names += [name.value for name in node.args[1:2] if isinstance(name, ast.Constant)]
    private = {name for name in names if name.startswith("_") and not name.endswith("__")}
    return sorted(private - PUBLIC_WITH_AN_UNDERSCORE)


@pytest.mark.parametrize("module", [module for module in MODULES if package_of(module) == "cli"])
def test_the_command_line_touches_nothing_private(module):
    assert private_names_used(tree_of(module)) == []


def test_each_way_to_a_private_name_is_noticed():
    source = "from m import _a; model._b.c; getattr(model, '_d'); self._own; self.model._e; x.__name__"
    assert private_names_used(ast.parse(source)) == ["_a", "_b", "_d", "_e"]
