"""Every `case_*` function of conformance/cases gives the same answer plainly and compiled."""

import functools
import importlib
from pathlib import Path
from unittest import mock

import pytest

import pijit
from pijit.codegen import evaluator
from pijit.engine import compiler
from pijit.graph.printer import format_graph
from same import difference
from tests.modes import HAS_LLVMLITE, MODES, each_mode, users_policy

# Plain Python passes every case, so each mode must also show that compiled code ran.
# These loop over dicts and sets, which bytecode does not.
NATIVE_ONLY = {"effects.case_dict_resized_during_iteration"}
# The policy finds that these are too small to gain, or do not run enough.
DECLINED = {
    "control_flow.case_except_star",
    "control_flow.case_generator_is_lazy",
    "control_flow.case_generator_send_throw_close",
    "control_flow.case_generator_consumed_in_loop",
    "effects.case_identity_of_results",
    "effects.case_finalizers_run_on_time",
    "effects.case_evaluation_order",
    "guards.case_equal_values_of_other_types",
    "guards.case_signed_zero_and_nan_arguments",
    "introspection.case_argument_binding",
    "introspection.case_metadata",
    "introspection.case_pickle_copy_and_method_binding",
    "object_model.case_getattr_fallback",
    "object_model.case_descriptor_precedence",
    "object_model.case_in_place_operators",
}
ROUNDS = 30

CASES = {
    f"{path.stem}.{name}": case
    for path in sorted((Path(__file__).parent / "conformance" / "cases").glob("*.py"))
    for name, case in vars(importlib.import_module(path.stem)).items()
    if name.startswith("case_")
}


@pytest.fixture
def graphs(mode, monkeypatch):
    """For each region of the evaluator, its graph as text, and the one that the native back end would have got."""
    found, build_graph, make_evaluator = [], compiler.build_graph, evaluator.evaluator

    def text(program):
        return "\n".join(map(format_graph, program.units))

    def build_both(gate, frame, allowance):
        with (
            mock.patch.object(compiler, "is_evaluated", return_value=False),
            mock.patch.object(compiler, "is_native", return_value=True),
        ):
            native = build_graph(gate, frame, allowance)
        assert native.is_native
        build_both.latest = text(native.program)
        return build_graph(gate, frame, allowance)

    def note(program, *rest):
        found.append((text(program), build_both.latest))
        return make_evaluator(program, *rest)

    if mode == "evaluator":
        monkeypatch.setattr(compiler, "build_graph", build_both)
        monkeypatch.setattr(evaluator, "evaluator", note)
    return found


@each_mode("evaluator", "O0", "O1")
@pytest.mark.parametrize("name", CASES)
def test_case(name, mode, graphs):
    want = CASES[name](lambda fn: fn)
    pijit.reset()  # some cases share a definition, and so would share its entries
    before = pijit.stats()
    got = CASES[name](functools.partial(pijit.compile, **MODES[mode]))
    after = pijit.stats()

    fault = difference(want, got, approx=name.endswith("_approx"))
    assert fault is None, fault
    if mode != "O0" or name not in NATIVE_ONLY:
        assert after.compiled_runs > before.compiled_runs, "no compiled code ran"
        if mode == "O1":
            assert after.native_runs > before.native_runs, "no native code ran"
    if mode == "evaluator":
        assert graphs and after.native_runs == before.native_runs, "the evaluator did not run"
        for evaluated, native in graphs:
            assert evaluated == native


@pytest.mark.parametrize("name", CASES)
def test_case_under_the_users_policy(name):
    """The case is repeated, so that it is observed and compiled as it would be in a program."""
    want, functions = CASES[name](lambda fn: fn), []

    def jit(function):
        functions.append(pijit.compile(function, compile_with_try=False, **MODES["default"]))  # with it live its gates
        return functions[-1]

    pijit.reset()
    with users_policy() as has_run:
        for _ in range(ROUNDS):
            had_run = has_run()
            fault = difference(want, CASES[name](jit), approx=name.endswith("_approx"))
            assert fault is None, fault
            if had_run:
                break
        assert has_run() or name in DECLINED or not HAS_LLVMLITE, "no compiled code ran"


def test_exceptions_name_real_cases():
    assert (NATIVE_ONLY | DECLINED) - CASES.keys() == set()
