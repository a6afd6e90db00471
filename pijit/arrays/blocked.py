"""A kernel without native code: a Python function that calls ufuncs, on blocks that stay in the cache if it is large.

Blocks are runs of the first axis. A reduction over other axes is done block by block too.
"""

from collections.abc import Callable
from typing import Any

from pijit.arrays import abi
from pijit.arrays.originals import np
from pijit.arrays.steps import Axis, Basic, DType, Plan, Reduce, Store, Term
from pijit.cpython.originals import functools

_BLOCK_BYTES = 200_000  # of one buffer
_IN_PLACE = (np.add, np.subtract, np.multiply, np.true_divide, np.negative, np.absolute, np.square, np.sqrt)


def _may_overwrite(term: Term) -> bool:
    """Whether the result may go where an operand stands."""
    return term.function in _IN_PLACE and term.dtype.kind != "c"


def _require_c_order(*arrays: Any) -> None:
    """Else the layout of NumPy's result would depend on which temporaries it reuses, so it has to do the work."""
    for array in arrays:
        if not array.flags.c_contiguous:
            strides = [abs(stride) for stride, size in zip(array.strides, array.shape) if size > 1]
            if strides != sorted(strides, reverse=True) or not all(strides) or array.strides[-1] < 0:
                raise ValueError("an operand is not in C order")


def _assign(source: Any, out: Any) -> Any:
    out[...] = source
    return out


def _reusable(spare: Any, *operands: Any) -> Any:
    """A temporary that nothing needs any more, if it is large and just like a new result; else None."""
    is_like_new = spare.size >= abi.LEAST_ELIDED and spare.base is None and min(spare.shape) > 1
    return spare if is_like_new and all(array.flags.c_contiguous for array in operands) else None


def _assign_whole(target: Any, source: Any) -> None:
    """Assign an array to the whole target.

    If the cast raises the assignment is repeated, so it must not have changed its own source.
    """
    target[...] = source.astype(target.dtype, copy=False) if np.may_share_memory(target, source) else source


def _update(ufunc: Callable[..., Any], *operands: Any, out: Any) -> None:
    """Call a ufunc with `out=`. One that changes its own operand is first tried piece by piece, in case it raises."""
    if any(np.may_share_memory(out, operand) for operand in operands):
        for pieces in np.nditer(operands, ["external_loop", "buffered", "zerosize_ok"], buffersize=abi.BUFFER_SIZE):
            ufunc(*(pieces if len(operands) > 1 else [pieces])).astype(out.dtype, copy=False)
    ufunc(*operands, out=out)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.names: dict[str, Any] = {"np": np, "assign": _assign, "require_c_order": _require_c_order}
        self.names |= {"assign_whole": _assign_whole, "update": _update, "reusable": _reusable}
        self.leaves = {n: term.args[0] for n, term in enumerate(plan.terms) if term.function is Basic.LEAF}
        self.arrays = [n for n, leaf in self.leaves.items() if plan.leaves[leaf].axes is not None]
        self.steps = [(n, term) for n, term in enumerate(plan.terms) if n not in self.leaves]
        self.sizes = [f"size{axis}" for axis in range(plan.rank)]
        self.shape = f"({''.join(size + ', ' for size in self.sizes)})"

    def name(self, value: Any) -> str:
        name = f"known{len(self.names)}"
        self.names[name] = value
        return name

    def _is_number(self, index: int) -> bool:
        return index in self.leaves and index not in self.arrays

    def _operand(self, index: int, wanted: DType, prefix: str) -> str:
        return f"{self.name(wanted.type)}(v{index})" if self._is_number(index) else f"{prefix}{index}"

    def _computation(self, term: Term, args: list[str], out: str | None) -> str:
        if term.function is Basic.WHERE:
            return f"assign(np.where({', '.join(args)}), {out})" if out else f"np.where({', '.join(args)})"
        if isinstance(term.function, Basic):
            like = f"np.empty({self.shape}" if self._is_number(term.args[-1]) else f"np.empty_like({args[-1]}"
            return f"assign({args[0]}, {out or f'{like}, {self.name(term.dtype)})'})"
        return f"{self._ufunc(term)}({', '.join(args)}{f', out={out}' if out else ''})"

    def _ufunc(self, term: Term) -> str:
        function: Any = term.function
        if any(
            self.plan.terms[n].dtype != dtype and not self._is_number(n) for n, dtype in zip(term.args, term.wanted)
        ):
            function = functools.partial(function, signature=(*term.wanted, term.dtype), casting="unsafe")
        return self.name(function)

    def _reduction(self, step: Reduce, source: str) -> str:
        function, dtype = self.name(step.function.reduce), self.name(step.dtype)
        return f"{function}({source}, {tuple(step.axes)}, {dtype}, None, {step.keepdims})"

    def _spare(self, output: int) -> str | None:
        """The source text for a temporary that the output may overwrite, which gives None if it does not suit."""
        term = self.plan.terms[output]
        leaf = next((n for n in self.arrays if self.leaves[n] == self.plan.spares.get(output)), None)
        if leaf is None or any(leaf in later.args for later in self.plan.terms[output + 1 :]):
            return None
        if leaf in self.plan.results or (leaf in term.args and not _may_overwrite(term)):
            return None
        return f"reusable(v{leaf}, {', '.join(f'v{n}' for n in self.arrays)})"

    def _at_once(self) -> list[str]:
        lines = []
        for n, term in self.steps:
            args = [self._operand(*pair, "v") for pair in zip(term.args, term.wanted)]
            lines.append(f"v{n} = {self._computation(term, args, self._spare(n) if _may_overwrite(term) else None)}")
        return lines

    def _buffers(self, whole: set[int]) -> dict[int, int]:
        """The term whose buffer each temporary uses. It passes on once its last reader is done."""
        last_use = {arg: n for n, term in self.steps for arg in term.args} | dict.fromkeys(self.plan.results, -1)
        free: list[int] = []
        found: dict[int, int] = {}
        for n, term in self.steps:
            done = [found[arg] for arg in set(term.args) if arg in found and last_use[arg] == n]
            usable = [
                owner for owner in (*done * _may_overwrite(term), *free) if self.plan.terms[owner].dtype == term.dtype
            ]
            if n not in whole:
                found[n] = usable[0] if usable else n
            free = [owner for owner in (*done, *free) if owner != found.get(n)]
        return found

    def _by_blocks(self, reduces: Reduce | None) -> list[str]:
        plan = self.plan
        whole = set(plan.results if plan.end is not None and reduces is None else plan.outputs) - set(self.leaves)
        buffers, inner = self._buffers(whole), "".join(size + ", " for size in self.sizes[1:])
        most = _BLOCK_BYTES // max(term.dtype.itemsize for term in plan.terms)
        owners = sorted(set(buffers.values()))
        lines = [f"require_c_order({', '.join(f'v{n}' for n in self.arrays)})"]
        lines += [f"rows, pieces = min(size0, {most} * size0 // total or 1), []"]
        for n in sorted(whole):
            lines += [f"v{n} = {self._spare(n)}"]
            lines += [f"if v{n} is None: v{n} = np.empty({self.shape}, {self.name(plan.terms[n].dtype)})"]
        lines += [f"buffer{n} = np.empty((rows, {inner}), {self.name(plan.terms[n].dtype)})" for n in owners]
        body = ["part = slice(start, start + rows)"]
        body += [f"if start + rows > size0: buffer{n} = buffer{n}[: size0 - start]" for n in owners]
        for n in self.arrays:
            axes = plan.leaves[self.leaves[n]].axes or ()
            moves = (
                {Axis.SAME: "True", Axis.ONE: "False"}.get(axes[0], f"len(v{n}) > 1")
                if len(axes) == plan.rank
                else "False"
            )
            body.append(f"b{n} = v{n}[part] if {moves} else v{n}")
        for n, term in self.steps:
            args = [f"b{arg}" for arg in term.args]
            for position, pair in enumerate(zip(term.args, term.wanted)):
                if self._is_number(pair[0]):
                    args[position] = f"number{n}_{position}"
                    lines.append(f"{args[position]} = {self._operand(*pair, 'b')}")
            body.append(
                f"b{n} = {self._computation(term, args, f'v{n}[part]' if n in whole else f'buffer{buffers[n]}')}"
            )
        body += [f"pieces.append({self._reduction(reduces, f'b{plan.last}')})"] if reduces else []
        return [
            *lines,
            "for start in range(0, size0, rows):",
            *_indented(body),
            *["end = np.concatenate(pieces)"] * bool(reduces),
        ]

    def source(self) -> str:
        plan, end = self.plan, self.plan.end
        params = [f"v{n}" for n in self.leaves] + ["target"] * isinstance(end, Store) + self.sizes
        by_block = end if isinstance(end, Reduce) and end.axes.start else None
        last = []
        if isinstance(end, Reduce):
            last = [f"end = {self._reduction(end, f'v{plan.last}')}"]
        elif end is not None and plan.mask is not None:
            last = [f"target[v{plan.mask}] = {self._operand(plan.last, end.dtype, 'v')}"]
        elif end is not None and plan.is_lone_store:
            last = [f"assign_whole(target, {self._operand(plan.last, end.dtype, 'v')})"]
        elif end is not None:  # the cast may raise, so it comes first
            last = [
                f"target[...] = {self._operand(plan.last, end.dtype, 'v')}.astype({self.name(end.dtype)}, copy=False)"
            ]
        lines = [*self._at_once(), *last]
        if plan.rank and len(self.steps) + (by_block is not None) > 1:
            blocks = [*self._by_blocks(by_block), *last * (by_block is None)]
            lines = [f"total = {' * '.join(self.sizes)}", f"if total < {abi.LEAST_ELIDED}:", *_indented(lines)]
            lines += ["else:", *_indented(blocks)]
        elif plan.is_lone_store and self.steps:
            term = plan.terms[plan.last]
            args = ", ".join(self._operand(*pair, "v") for pair in zip(term.args, term.wanted))
            lines = [f"if target.nbytes <= {abi.SCRATCH_BYTES}:", *_indented(lines)]
            lines += ["else:", f"    update({self._ufunc(term)}, {args}, out=target)"]
        results = [f"v{n}" if plan.rank else f"v{n}.item()" for n in plan.outputs]
        results += ["end" if end.result_rank else "end.item()"] if isinstance(end, Reduce) else []
        lines.append(f"return ({''.join(result + ', ' for result in results)})")
        return "\n".join([f"def kernel({', '.join(params)}):", *_indented(lines)])


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


def function_for(plan: Plan) -> Callable[..., tuple[Any, ...]]:
    """Return a Python function that takes the kernel's operands, and gives its results."""
    writer = _Writer(plan)
    exec(compile(writer.source(), __file__, "exec"), writer.names)
    kernel: Callable[..., tuple[Any, ...]] = writer.names.pop("kernel")
    return kernel
