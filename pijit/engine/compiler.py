"""From a live frame to a region: capture, optimise, generate."""

from collections.abc import Callable

from pijit.cache import watches
from pijit.cache.armed import Gate
from pijit.capture.entry import capture
from pijit.codegen.native.region import Blueprint, MachineCode, NativeRegion
from pijit.codegen.region import Region, RunCounters
from pijit.cpython import signals
from pijit.cpython.originals import functools
from pijit.engine import diagnostics, installing, self_test
from pijit.engine.back_ends import is_evaluated, is_native
from pijit.feedback.store import feedback_of
from pijit.graph.nodes import Graph, Program, Terms, ValueNode
from pijit.graph.printer import format_graph
from pijit.graph.summary import Stages, Summary
from pijit.limits import TooLarge
from pijit.options import Options
from pijit.passes import optimise
from pijit.platform.light_typing import NamedTuple
from pijit.reasons import Fallback, Reason

_constants: list[ValueNode] = []  # of the graphs at hand; one thread at a time compiles


class CapturedGraph(NamedTuple):
    program: Program
    is_native: bool
    stages: Stages
    frame: int


def _keeps_stages(gate: Gate) -> bool:
    return gate.armed.is_explicit or Stages.keep_all or gate.armed.options.print_after_all


def _add_stage(gate: Gate, stages: Stages, stage: str, text: str) -> None:
    stages.add(stage, text)
    if gate.armed.options.print_after_all:
        diagnostics.show(f"after {stage}:\n{text}")


def build_graph(gate: Gate, frame: int, allowance: int = 0) -> CapturedGraph:
    options = gate.armed.options
    captured = _capture(gate, frame, is_native(options) or is_evaluated(options), allowance)
    if captured.is_native and len(captured.program.walked) < options.static_graph_bytecode_min:
        captured = _capture(gate, frame, native=False)
    diagnostics.show_capture(gate, captured.program)
    return captured


def _capture(gate: Gate, frame: int, native: bool, allowance: int = 0) -> CapturedGraph:
    options, stages, site = gate.armed.options, Stages(), feedback_of(gate.armed.listing).entry_site(gate.pc)

    def add_graph(stage: str, graph: Graph) -> None:
        _add_stage(gate, stages, stage, format_graph(graph))

    with diagnostics.timing(gate, "capture"):
        constants = [] if is_evaluated(options) else _constants  # the evaluator goes on using its graph
        on_terms = functools.partial(capture, gate.armed.listing, gate.pc, frame, site, options, constants)
        program = (
            on_terms(Terms(allowance=allowance, may_arm=functools.partial(watches.may_arm, options)))
            if native
            else _capture_for_bytecode(on_terms)
        )
    with diagnostics.timing(gate, "passes"):
        for unit in program.units:
            signals.give_turn()
            optimise(unit, options.test_graph_ir, add_graph if _keeps_stages(gate) else None, program.is_for_bytecode)
    return CapturedGraph(program, native and not is_evaluated(options), stages, frame)


def let_go_of_constants() -> None:
    """Call this once the graphs have served. Their loops are cycles, which would keep the program's functions alive."""
    while _constants:
        _constants.pop().attr = None


def _capture_for_bytecode(on_terms: Callable[[Terms], Program]) -> Program:
    """Capture again for as long as the back end finds instructions at which the region has to end."""
    from pijit.codegen.bytecode import adapting

    ends: adapting.Ends = {}
    while True:
        program = on_terms(adapting.terms(ends))
        if not (found := adapting.adapt(program)):
            return program
        if found.keys() <= ends.keys():  # it was no instruction's own work
            raise TooLarge(Fallback(Reason.OPERATION, next(iter(found.values()))))
        ends |= found


def bytecode_saving(program: Program) -> float:
    from pijit.codegen import bytecode

    return bytecode.saving(program) if program.is_for_bytecode else 1.0  # the evaluator is not there to gain


def gains_only_in_front(captured: CapturedGraph, options: Options) -> bool:
    """Whether it is straight bytecode for a function's own code, which a trial through the gate would not run."""
    if captured.is_native or is_evaluated(options):
        return False
    from pijit.codegen.bytecode.front import is_straight_front

    return is_straight_front(captured.program)


def generate(gate: Gate, captured: CapturedGraph) -> Region:
    signals.give_turn()
    if captured.is_native and not self_test.is_ready(gate.armed.options.cache_dir):
        captured = _capture(gate, captured.frame, native=False)
    counters = installing.run_counters(gate, captured.is_native)
    with diagnostics.timing(gate, "code generation"):
        region = (_native_region if captured.is_native else _python_region)(gate, captured, counters)
    region.summary = Summary(captured.program, gate.armed.listing, captured.stages)
    diagnostics.show_region(gate, region)
    return region


# Each back end takes long to import, and most processes need only one.


def build_native(gate: Gate, captured: CapturedGraph) -> tuple[Blueprint, MachineCode]:
    from pijit.codegen.native import generating

    add_text = functools.partial(_add_stage, gate, captured.stages, "LLVM IR") if _keeps_stages(gate) else None
    return generating.generate(captured.program, gate.armed.options, add_text)


def _native_region(gate: Gate, captured: CapturedGraph, counters: RunCounters) -> Region:
    return NativeRegion(*build_native(gate, captured), gate, gate.armed.land, counters)


def _python_region(gate: Gate, captured: CapturedGraph, counters: RunCounters) -> Region:
    from pijit.codegen.bytecode.region import BytecodeRegion
    from pijit.codegen.evaluator import evaluator
    from pijit.codegen.python_region import PythonRegion

    if is_evaluated(gate.armed.options):
        return PythonRegion(captured.program, gate, gate.armed.land, counters, evaluator)
    return BytecodeRegion(captured.program, gate, gate.armed.land, counters)
