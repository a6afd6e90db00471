"""The option sets under which compiled code is compared with plain code."""

import importlib.util

import pytest

_FORCED = {"force": True, "compile_with_try": False, "test_graph_ir": True}

MODES = {
    "default": {},
    "evaluator": {**_FORCED, "interpret_captured_code": True},
    "O0": {**_FORCED, "jit_level": "O0"},
    "O1": {**_FORCED, "jit_level": "O1"},
}

needs_llvmlite = pytest.mark.skipif(importlib.util.find_spec("llvmlite") is None, reason="llvmlite is not installed")


def each_mode(*names):
    """Run a test once for each of these modes, whose name it gets as `mode`."""
    return pytest.mark.parametrize(
        "mode", [pytest.param(name, marks=[needs_llvmlite] if name == "O1" else []) for name in names]
    )
