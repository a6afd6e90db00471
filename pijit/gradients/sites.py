"""The place in a twin at which a stretch is offered to generated code, and the making of that code."""

import functools
import zlib
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from pijit.cpython.listing import Listing
from pijit.gradients import GENERATED
from pijit.gradients.by_arrays import ByArrays
from pijit.gradients.by_numbers import ByNumbers
from pijit.gradients.rules import FLOAT_NAMES
from pijit.gradients.source import APART, COMMIT, INLINED, NeedsArrays, Refused, Source, Value, define
from pijit.gradients.stretches import Step, Stretch
from pijit.gradients.tape import Tape
from pijit.gradients.walking import Frame, Walker

_ATTEMPTS = 9  # to make a variant. One that is refused counts as three
_REFUSED = 3
_LARGE = 1000  # elements, below which keeping the tape outweighs what compiling an array operation saves
_NAMED, _USUAL = 4, 1000  # so many variants are compiled with their twin, each once it has run so often


class Owner:
    """What the sites of one twin share."""

    def __init__(self, listing: Listing, steps: list[Step], is_eager: bool) -> None:
        self.listing, self.steps, self.is_eager = listing, steps, is_eager

    def compile(self, function: FunctionType) -> None:
        """Hand the compiler a generated function that is not compiled as a part of the twin."""
        raise NotImplementedError


class _Variant:
    """The function for the passes that are like one."""

    def __init__(self, site: "Site", tape: Tape, arguments: tuple[Any, ...], by_arrays: bool) -> None:
        stretch, owner = site.stretch, site.owner
        given = dict(zip(site.parameters[1:], arguments))
        shadows = {name: value for name, value in given.items() if name[0] == "s"}
        self.source = source = Source({"__name__": APART if by_arrays else INLINED, **FLOAT_NAMES}, site.line)
        back_end = ByArrays(source, tape, shadows) if by_arrays else ByNumbers(source, tape, shadows, site.once_active)
        self.tracer = tracer = Walker(source, back_end)

        def load(name: str) -> Value:
            return tracer.load(name, given[name])

        def outer(kind: str, key: Any) -> Value:
            if kind == "load_deref":
                return tracer.load(f"c{key}.cell_contents", given[f"c{key}"].cell_contents)
            return load(f"k{stretch.global_names.index(key)}")

        frame = Frame(owner.listing, {slot: load(f"a{slot}") for slot in stretch.inputs}, outer)
        for slot, value in frame.variables.items():
            value.shadow = f"s{slot}"
        for step in owner.steps[stretch.start : stretch.end]:
            source.number = owner.listing.line(step.pc)
            tracer.step(frame, step.name, step.arg)

        self._built: dict[int, str] = {}
        outputs = [frame.variables[slot] for slot in stretch.outputs]
        write, written = tracer.write or ("", [])
        back_end.finish(list(dict.fromkeys(self._leaves([*outputs, *frame.stack, *written]))))
        source.add(COMMIT)
        back_end.commit()
        if write:
            source.add(write.format(*map(self._published, written)))
        results: list[str] = []
        for value in outputs:
            is_whole = value.items is None and value.fields is None
            results += (value.text, self._shadow(value)) if is_whole else (self._published(value), "0")
        results += [frame.variables[slot].shadow for slot in stretch.kept]
        results += [self._published(value) for value in frame.stack][::-1]
        source.add(f"return ({''.join(f'{text}, ' for text in results)})")
        source.tidy()
        self.text, self.numbers = source.text(site.parameters, is_tried=True)
        self.segment = source.namespace["segment"] = getattr(back_end, "segment", None)
        self.is_large = by_arrays and (tracer.largest >= _LARGE or owner.is_eager)

    def is_like(self, text: str, function: FunctionType) -> bool:
        constants = [(name, value) for name, value in self.source.namespace.items() if name[0] == "K"]
        return text == self.text and all(function.__globals__[name] is value for name, value in constants)

    def _leaves(self, values: list[Value], inside: tuple[Value, ...] = ()) -> list[Value]:
        if any(value.method or value in inside for value in values):
            raise Refused
        return [
            leaf
            for value in values
            for leaf in ([value] if _parts(value) is None else self._leaves(_parts(value) or [], (*inside, value)))
        ]

    def _shadow(self, value: Value) -> str:
        return value.shadow or ("-1" if value.is_outer else "0")

    def _published(self, value: Value) -> str:
        """Give the expression for a value that leaves the variables, so that the tape has to know it."""
        source, parts = self.source, _parts(value)
        if id(value) in self._built:
            return self._built[id(value)]
        if value.is_constant or (parts is not None and value.is_outer):
            text = value.text
        elif parts is None:
            text, shadow = value.text, value.shadow
            if shadow and shadow != "-1":
                text = source.assign(f"tape.publish({text}, {shadow}) if {shadow} > 0 else {text}")
        elif value.fields is None:
            inner = "".join(f"{self._published(part)}, " for part in parts)
            text = source.assign({tuple: "({})", list: "[{}]", slice: "slice({})"}[type(value.example)].format(inner))
        else:
            text = source.assign(f"object.__new__({source.name(type(value.example))})")
            for name, field in value.fields.items():
                source.add(f"{text}.{name} = {self._published(field)}")
        self._built[id(value)] = text
        return text


def _parts(value: Value) -> list[Value] | None:
    return value.items if value.fields is None else list(value.fields.values())


class Site:
    """`run` takes the tape and the stretch's inputs. It returns the outputs, or None if the twin is to do the work."""

    holds_no_numbers = True

    def __init__(self, owner: Owner, stretch: Stretch) -> None:
        self.owner, self.stretch = owner, stretch
        self.line = owner.listing.line(owner.steps[stretch.start].pc)
        self.parameters = ["tape", *(f"{letter}{slot}" for slot in stretch.inputs for letter in "as")]
        self.parameters += [f"c{slot}" for slot in stretch.cells] + [f"k{n}" for n in range(len(stretch.global_names))]
        self.run: Callable[..., Any]
        self.clear()

    def clear(self) -> None:
        self.run = self._try_others
        self.once_active: set[int] = set()
        self.premises: list[Callable[[], bool]] = []
        self.variants: list[tuple[str, FunctionType]] = []  # with their texts
        self._others: dict[FunctionType, int] = {}  # those that `run` does not name, and how often they have run
        self._attempts, self._is_warm = _ATTEMPTS, self.owner.is_eager

    def _try_others(self, tape: Tape | None, *arguments: Any) -> Any:
        for function in reversed(self._others.copy()) if self._others else ():
            if (result := function(tape, *arguments)) is not None:
                self._others[function] = count = self._others.get(function, 0) + 1
                if count == _USUAL:
                    self._promote(function)
                return result
        if tape is None or self._attempts <= 0:
            return None
        if not self._is_warm:  # code that runs once would not repay the work
            self._is_warm = True
            return None
        variant = self._trace(tape, arguments)
        self._attempts -= 1 if variant else _REFUSED
        if variant is None or any(variant.is_like(*old) for old in self.variants):
            return None
        return self._add(variant)(tape, *arguments)

    def _trace(self, tape: Tape, arguments: tuple[Any, ...]) -> _Variant | None:
        with np.errstate(all="ignore"):
            for by_arrays in (False, True):
                try:
                    return _Variant(self, tape, arguments, by_arrays)
                except NeedsArrays:
                    continue
                except Exception:  # what the program's own operations raise, the twin will raise
                    break
        return None

    def _define(self, text: str, numbers: list[int], namespace: dict[str, Any], part: str) -> FunctionType:
        code = self.owner.listing.code
        function = define(text, numbers, namespace, code.co_filename, f"{code.co_name}.<{part} {self.line}>")
        GENERATED[f"{code.co_qualname} {self.stretch[:2]} {zlib.crc32(text.encode())}"] = function, namespace
        return function

    def _add(self, variant: _Variant) -> FunctionType:
        function = self._define(variant.text, variant.numbers, variant.source.namespace, "forward")
        if variant.segment:  # before another thread can run it
            variant.segment.define = functools.partial(self._define_backward, variant.is_large)
        self.variants.append((variant.text, function))
        self._others[function] = 0
        if len(self.variants) == 1 or self.owner.is_eager:
            self._promote(function)
        self.premises += variant.tracer.premises
        if variant.is_large:
            self.owner.compile(function)
        return function

    def _define_backward(self, is_large: bool, source: Source, parameters: list[str]) -> FunctionType:
        function = self._define(*source.text(parameters), source.namespace, "backward")
        if is_large:
            self.owner.compile(function)
        return function

    def _promote(self, function: FunctionType) -> None:
        """Have `run` name a variant, so that it is compiled with the twin. Its code stays, with what is known of it."""
        names, arguments = [f"variant{n}" for n in range(_NAMED)], ", ".join(self.parameters)
        if not isinstance(self.run, FunctionType):
            source = Source({"__name__": INLINED, "others": self._try_others, **dict.fromkeys(names)}, self.line)
            for name in names:
                source.add(f"if {name} is not None and (result := {name}({arguments})) is not None: return result")
            source.add(f"return others({arguments})")
            self.run = self._define(*source.text(self.parameters), source.namespace, "choice")
        for name in [name for name in names if self.run.__globals__[name] is None][:1]:
            self.run.__globals__[name] = function
            self._others.pop(function, None)
