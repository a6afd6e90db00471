"""Compiles IR to machine code and loads it."""

import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from pijit.codegen.native import language
from pijit.codegen.native.availability import source_of
from pijit.codegen.native.disk import DiskCache, digest
from pijit.codegen.native.function import Module
from pijit.cpython.originals import functools, itertools

_LIBRARIES_PER_JIT = 64
_LARGE = 2500  # lines of IR
_numbers = itertools.count()
_shared: dict[bool, dict[str, int]] = {False: {}, True: {}}  # addresses of shared functions; under True, of drafts
_libraries: list[Any] = []


class Effort(Enum):
    DRAFT = "takes a tenth of the time to make, and runs at about half the speed"
    LIGHT = "a few passes, for code in which the others would find little"
    FULL = "LLVM's usual passes"


def effort_for(text: str) -> Effort:
    return Effort.FULL if text.count("\n") < _LARGE else Effort.LIGHT


@functools.cache
def _machine(level: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=features, opt=level, reloc="pic", codemodel="small"
    )


@functools.lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """Make the JIT for some libraries. One keeps 10 KB for each that it ever had, so none is used for long."""
    return llvm.create_lljit_compiler(_machine(), use_jit_link=True)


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


@functools.cache
def _toolchain() -> str:
    """Describe all that decides the object code, besides the IR. This file's text stands for the passes."""
    host = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), _machine().triple
    return repr((llvmlite.__version__, host, source_of(__name__)))


class ObjectCode:
    """Machine code that is not yet linked. Equal IR finds it in the registry for as long as any library has it."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Library:
    """Linked code, which is released with this."""

    def __init__(self, jit: Any, addresses: Any, code: ObjectCode, is_reused: bool) -> None:
        self.addresses, self.code, self.is_reused = addresses, code, is_reused
        weakref.finalize(self, _release, addresses, jit).atexit = False


def _release(addresses: Any, jit: Any) -> None:
    """Unload a library. Its JIT is held until now, or the collector might finalise that first."""
    addresses.close()


_registry: weakref.WeakValueDictionary[str, ObjectCode] = weakref.WeakValueDictionary()


def _object_code_for(text: str, effort: Effort, cache: DiskCache, reuses: bool) -> tuple[ObjectCode, bool]:
    key = digest(f"{_toolchain()}{effort.name}{text}".encode()).hex()
    if reuses and (code := _registry.get(key)) is not None:
        return code, True
    data = cache.read(key)
    if data is None:
        data = object_code(text, effort)
        cache.write(key, data)
    code = _registry[key] = ObjectCode(data)
    return code, False


def load(
    text: str,
    imports: dict[str, Any],
    exports: list[str],
    cache: DiskCache,
    effort: Effort,
    hasty: bool = False,
    reuses: bool = True,
) -> Library:
    """Compile and link the IR. If `hasty`, the shared functions that it calls are drafts too."""
    compile_shared([target for target in imports.values() if callable(target)], cache, hasty)
    code, is_reused = _object_code_for(text, effort, cache, reuses)
    builder = llvm.JITLibraryBuilder().add_object_img(code.data).add_current_process()
    for name, target in imports.items():
        builder.import_symbol(name, _shared[hasty][name] if callable(target) else target)
    for name in exports:
        builder.export_symbol(name)
    number = next(_numbers)
    jit = _jit(number // _LIBRARIES_PER_JIT)
    return Library(jit, builder.link(jit, f"pijit{number}"), code, is_reused)


def address_of_shared(function: Any, hasty: bool) -> int:
    return int(_shared[hasty][language.symbol_of(function)])


def compile_shared(functions: list[Any], cache: DiskCache, hasty: bool, effort: Effort | None = None) -> None:
    """Compile the functions and all that they call, unless the process has them already."""
    module, names = Module(), []
    while functions:
        function = functions.pop()
        name = language.symbol_of(function)
        if name not in _shared[hasty] and name not in names:
            names.append(name)
            language.define_shared(module, function)
            functions += [target for target in module.imports.values() if callable(target)]
    if names:
        for name in names:
            module.declarations.pop(name, None)
            module.imports.pop(name, None)
        text = module.text()
        effort = Effort.DRAFT if hasty else effort or effort_for(text)
        _libraries.append(load(text, module.imports, names, cache, effort, hasty))
        _shared[hasty].update({name: _libraries[-1].addresses[name] for name in names})
