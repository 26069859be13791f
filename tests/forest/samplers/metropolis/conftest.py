import sys

import pytest
from numba.core.dispatcher import Dispatcher


@pytest.fixture
def interpreted(monkeypatch):
    """Run the kernels as plain Python, so that a test can replace a part of one."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("hornbeam.forest", "hornbeam.jit.simd")):
            for attribute, value in list(vars(module).items()):
                if isinstance(value, Dispatcher):
                    monkeypatch.setattr(module, attribute, value.py_func)
