"""Turns a program into the blueprint of a native region, and a draft's machine code into optimised code."""

import zlib
from collections.abc import Callable

from pijit.codegen.exits import Exits
from pijit.codegen.native import engine, language
from pijit.codegen.native.function import Data, Function, Module, Value
from pijit.codegen.native.images import RUNTIMES, SHARED, Image
from pijit.codegen.native.lowering import boundary, call_outs, handing_over, references
from pijit.codegen.native.region import Blueprint, MachineCode
from pijit.codegen.native.table import Table
from pijit.codegen.native.units import UnitEmitter
from pijit.graph.flow import Flow
from pijit.graph.nodes import Program
from pijit.limits import Limit
from pijit.options import Options

_DRAFT_LINES = 5800  # of IR; a larger region is often recompiled before it settles
_MOST_OPTIMISED_LINES = 75_000
_CORE = (boundary.enter, boundary.pack, references.release, handing_over.move_frame)  # every region needs these


def module_of(program: Program, exits: Exits, table: Table) -> Module:
    module = Module()
    for graph in program.units:
        UnitEmitter(module, program, graph, exits, table).emit()
    entry = Function(module)
    result = language.call(
        entry, boundary.enter, *(Value("i64", f"ptrtoint (ptr @{name} to i64)") for name in ("table", "body"))
    )
    entry.end(f"ret {result}")
    entry.finish("define i64 @entry(i64 %self, i64 %args, i64 %count) nounwind")
    module.parts.append(f"@table = dso_local global [{table.size} x i64] zeroinitializer")
    return module


def generate(
    program: Program, options: Options, show: Callable[[str], None] | None = None
) -> tuple[Blueprint, MachineCode]:
    exits, table = Exits(program), Table(program)
    module = module_of(program, exits, table)
    text = module.text()
    if show:
        show(text)
    lines = text.count("\n")
    Limit.MACHINE_CODE.check(lines)
    repeats = len(program.units) > 1 or Flow(program.units[0]).has_cycle()
    has_kernels = any(node.op.is_kernel for unit in program.units for node in unit.nodes())
    is_large = lines > (_MOST_OPTIMISED_LINES if has_kernels else _DRAFT_LINES)  # a kernel's draft loses to NumPy
    is_draft = options.force or is_large
    may_improve = is_draft and lines < _MOST_OPTIMISED_LINES and (repeats or not is_large)
    is_hasty = options.force and may_improve
    engine.compile_shared([*_CORE], options, is_hasty, engine.Effort.LIGHT)
    engine.compile_shared([*module.imports.values()], options, is_hasty)
    effort = engine.Effort.DRAFT if is_draft else engine.effort_for(text)
    image, is_reused = engine.image_for(text, effort, options.reuse_graph)
    source = zlib.compress(text.encode(), 1) if may_improve else b""
    code = MachineCode(image, _runtime_for(is_hasty, image), is_hasty, source, {}, is_reused)
    return Blueprint(program.scope, program.assumptions, exits.all, table.close()), code


def _runtime_for(is_hasty: bool, *images: Image) -> tuple[Image, ...]:
    names = [*map(language.symbol_of, _CORE), *(name for image in images for name in image.imports)]
    return RUNTIMES[is_hasty].needed_for(names)


def _routine(plan: tuple[int, ...], options: Options) -> Image:
    """Compile the routine for a hot call out: the usual one, with the frame plan folded in and its loops unrolled."""
    module = Module()
    out = Function(module, unrolls=True)
    result = language.call(out, call_outs.call_out_from, Value("i64", "%record"), Data.define(module, "@plan", plan))
    out.end(f"ret {result}")
    out.finish("define i64 @entry(i64 %record) nounwind")
    engine.compile_shared([*module.imports.values()], options, is_hasty=False)
    return engine.image_for(module.text(), engine.Effort.FULL, options.reuse_graph)[0]


def improved(code: MachineCode, hot_plans: dict[int, tuple[int, ...]], options: Options) -> MachineCode:
    """Optimise the code if it is a draft, and give it a routine for each of these calls out."""
    image = code.image
    if code.source:
        text = zlib.decompress(code.source).decode()
        image = engine.image_for(text, engine.effort_for(text), options.reuse_graph)[0]
    if code.is_hasty:
        engine.compile_shared([*_CORE], options, False, engine.Effort.LIGHT)
        engine.compile_shared(
            [language.function_of(name) for name in image.imports if name.startswith(SHARED)], options, False
        )
    routines = code.routines | {index: _routine(plan, options) for index, plan in hot_plans.items()}
    return MachineCode(image, _runtime_for(False, image, *routines.values()), False, b"", routines, False)
