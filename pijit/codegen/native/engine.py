"""Has LLVM compile IR into images."""

import marshal
import weakref
from collections.abc import Callable, Container
from enum import Enum
from typing import Any

import llvmlite.binding as llvm

from pijit.arrays import classes
from pijit.codegen.native import language, linking
from pijit.codegen.native.function import Module
from pijit.codegen.native.images import RUNTIMES, Image
from pijit.cpython.originals import functools
from pijit.options import Options
from pijit.platform import processor
from pijit.runtime import build
from pijit.runtime.disk import Disk, digest

_LARGE = 2100  # lines of IR


class Effort(Enum):
    DRAFT = "takes a tenth of the time to make, and runs at about half the speed"
    LIGHT = "a few passes, for code in which the others would find little"
    FULL = "LLVM's usual passes"


def effort_for(text: str) -> Effort:
    return Effort.FULL if text.count("\n") < _LARGE else Effort.LIGHT


def _processor() -> tuple[str, str]:
    return processor.BASELINE or (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def features() -> str:
    return _processor()[1]


@functools.cache
def _machine(level: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(processor.TRIPLE)
    return target.create_target_machine(*_processor(), opt=level, reloc="pic", codemodel="small")


def object_code(text: str, effort: Effort) -> bytes:
    code: bytes = _translate(text, effort, llvm.TargetMachine.emit_object)
    return code


def assembly(text: str) -> str:
    listing: str = _translate(text, effort_for(text), llvm.TargetMachine.emit_assembly)
    return listing


def _translate(text: str, effort: Effort, emit: Callable[[Any, Any], Any]) -> Any:
    """Compile IR in a context of its own, since LLVM frees constants and metadata only with their context."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _machine(0 if effort is Effort.DRAFT else 2)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if effort is not Effort.DRAFT:
            _optimise(module, machine, effort)
        return emit(machine, module)


def _optimise(module: Any, machine: Any, effort: Effort) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)
    if effort is Effort.FULL:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        for name in ("sroa", "simplify_cfg", "instruction_combine", "simplify_cfg"):
            getattr(passes, f"add_{name}_pass")()
    with builder:
        passes.run(module, builder)
    llvm.NewPassManager._dispose(passes)  # `close` finds a base class's `_dispose`, which does nothing
    passes.detach()


_registry: weakref.WeakValueDictionary[bytes, Image] = weakref.WeakValueDictionary()


def image_for(text: str, effort: Effort, reuses: bool) -> tuple[Image, bool]:
    """Compile the IR, unless a region still has the image of equal IR. True in that case."""
    key = digest(f"{effort.name}{text}".encode())
    if reuses and (image := _registry.get(key)) is not None:
        return image, True
    image = _registry[key] = linking.image_of(object_code(text, effort))
    return image, False


def shared_text(functions: list[Any], known: Container[str]) -> str:
    """Give the IR of the functions and of all that they call, but for the known ones; "" if none is left."""
    module, names = Module(), []
    while functions:
        function = functions.pop()
        name = language.symbol_of(function)
        if name not in known and name not in names:
            names.append(name)
            language.define_shared(module, function)
            functions += module.imports.values()
    for name in names:
        module.declarations.pop(name, None)
    return module.text() if names else ""


def compile_shared(functions: list[Any], options: Options, is_hasty: bool, effort: Effort | None = None) -> None:
    """Compile the functions and all that they call, unless the process or the store has them already."""
    runtime, disk = RUNTIMES[is_hasty], Disk(options.cache_dir if build.identity() else None)
    if all(language.symbol_of(function) in runtime.images for function in functions):
        return
    file = "runtime-" + digest(f"{build.identity()}{classes.identity}{is_hasty}".encode()).hex()
    if stored := disk.read(file):
        runtime.add(Image(*fields) for fields in marshal.loads(stored))
    if text := shared_text(functions, runtime.images):
        runtime.add([linking.image_of(object_code(text, Effort.DRAFT if is_hasty else effort or effort_for(text)))])
        disk.write(file, marshal.dumps([image.fields() for image in runtime.needed_for(runtime.images)]))
