"""Compiles the routine for a hot call out: the usual one, with the frame plan folded in and its loops unrolled."""

from pijit.codegen.native import engine, language
from pijit.codegen.native.disk import DiskCache
from pijit.codegen.native.function import Data, Function, Module, Value
from pijit.codegen.native.lowering import call_outs

NAME = "routine"


def load_routine(plan: tuple[int, ...], cache: DiskCache) -> engine.Library:
    module = Module()
    out = Function(module, unrolls=True)
    result = language.call(out, call_outs.call_out_from, Value("i64", "%record"), Data.define(module, "@plan", plan))
    out.end(f"ret {result}")
    out.finish(f"define i64 @{NAME}(i64 %record) nounwind")
    return engine.load(module.text(), module.imports, [NAME], cache, engine.Effort.FULL)
