"""From a live frame to a region: capture, optimise, generate."""

from typing import Any, NamedTuple

from pijit import diagnostics
from pijit.capture.entry import capture
from pijit.codegen.native import availability
from pijit.codegen.region import Region
from pijit.cpython.originals import array, functools
from pijit.graph.nodes import Graph, Program, Site
from pijit.graph.printer import format_graph
from pijit.options import Options
from pijit.passes import optimise
from pijit.report.journal import Stages, Summary
from pijit.report.stats import PROCESS
from pijit.runtime.gate import Gate

ENTRY = -1  # added to a gate's position, below zero, to file its site apart from the instruction's
_UNCOUNTED = array.array("q", [0])


class Captured(NamedTuple):
    program: Program
    is_native: bool
    stages: Stages
    frame: int


def is_evaluated(options: Options) -> bool:
    return bool(options.interpret_captured_code)


def is_native(options: Options) -> bool:
    return options.jit_level != "O0" and not is_evaluated(options) and availability.seems_possible()


def entry_site(gate: Gate) -> Site:
    return gate.routine.listing.sites.setdefault(ENTRY - gate.pc, Site())


def _keeps_stages(gate: Gate) -> bool:
    return gate.routine.is_explicit or Stages.keep_all or gate.routine.options.print_after_all


def _add_stage(gate: Gate, stages: Stages, stage: str, text: str) -> None:
    stages.add(stage, text)
    if gate.routine.options.print_after_all:
        diagnostics.show(f"after {stage}:\n{text}")


def build_graph(gate: Gate, frame: int) -> Captured:
    options = gate.routine.options
    captured = _capture(gate, frame, is_native(options) or is_evaluated(options))
    if captured.is_native and len(captured.program.walked) < options.static_graph_bytecode_min:
        captured = _capture(gate, frame, native=False)
    diagnostics.show_capture(gate, captured.program)
    return captured


def _capture(gate: Gate, frame: int, native: bool) -> Captured:
    options, stages = gate.routine.options, Stages()

    def add_graph(stage: str, graph: Graph) -> None:
        _add_stage(gate, stages, stage, format_graph(graph))

    with diagnostics.timing(gate, "capture"):
        program = capture(gate.routine.listing, gate.pc, frame, entry_site(gate), options, native)
    with diagnostics.timing(gate, "passes"):
        for unit in program.units:
            optimise(unit, options.test_graph_ir, add_graph if _keeps_stages(gate) else None)
    program.is_for_bytecode = not native
    return Captured(program, native and not is_evaluated(options), stages, frame)


def bytecode_saving(program: Program) -> float:
    from pijit.codegen import bytecode

    return bytecode.saving(program) if program.is_for_bytecode else 1.0  # the evaluator is not there to gain


def generate(gate: Gate, captured: Captured) -> Region:
    routine = gate.routine
    if captured.is_native and not availability.is_ready():
        captured = _capture(gate, captured.frame, native=False)
    name = "native_runs" if captured.is_native else "other_runs"
    counters = (getattr(routine.counters, name), getattr(PROCESS, name)) if routine.options.force else (_UNCOUNTED,) * 2
    with diagnostics.timing(gate, "code generation"):
        region = (_native_region if captured.is_native else _python_region)(gate, captured, counters)
    region.summary = Summary(captured.program, routine.listing, captured.stages)
    diagnostics.show_region(gate, region)
    return region


# Each back end takes long to import, and most processes need only one.


def _native_region(gate: Gate, captured: Captured, counters: Any) -> Region:
    from pijit.codegen.native.region import NativeRegion

    add_text = functools.partial(_add_stage, gate, captured.stages, "LLVM IR") if _keeps_stages(gate) else None
    return NativeRegion(captured.program, gate, gate.routine.land, counters, add_text)


def _python_region(gate: Gate, captured: Captured, counters: Any) -> Region:
    from pijit.codegen import bytecode
    from pijit.codegen.evaluator import evaluator
    from pijit.codegen.python_region import PythonRegion

    make_body = evaluator if is_evaluated(gate.routine.options) else bytecode.generate
    return PythonRegion(captured.program, gate, gate.routine.land, counters, make_body)
