"""Whole arrays. A window is the tuple of its operands, and a kernel is its plan's Python function."""

from typing import Any

from pijit.arrays import blocked
from pijit.arrays.exactness import is_exact
from pijit.arrays.generators import Draw
from pijit.arrays.originals import np
from pijit.arrays.steps import Picking, Plan, Product, Routine, Store
from pijit.codegen.meanings.world import require


class _Memory:
    """Lets NumPy see part of an array's memory, and keeps that array alive."""

    def __init__(self, root: Any, address: int, sizes: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.root = root
        self.__array_interface__ = {"data": (address, False), "shape": sizes, "strides": strides}
        self.__array_interface__ |= {"typestr": root.dtype.str, "version": 3}  # type: ignore[dict-item]


def _array_of(operand: Any, rank: int) -> Any:
    if type(operand) is not tuple:
        return operand
    root, address, *words = operand
    sizes, strides, shifts = (tuple(words[rank * part :][:rank]) for part in range(3))
    view = np.asarray(_Memory(root, address.resolved()[1], sizes, strides)).view(root.dtype)
    return np.roll(view, shifts, tuple(range(rank))) if shifts else view


def array_kernel(*args: Any, k: Plan) -> tuple[Any, ...]:
    ranks = [len(leaf.axes or ()) for leaf in k.leaves] + [k.rank] * isinstance(k.end, Store)
    operands = [*map(_array_of, args, ranks)]
    if isinstance(k.end, Store) and k.end.is_out and not is_exact(k.terms[k.last].function, k.end.dtype):
        *sources, target = operands
        require(target.flags.c_contiguous and not any(np.may_share_memory(target, source) for source in sources))
    k.function = k.function or blocked.function_for(k)
    return k(*operands, *args[len(ranks) :][: k.rank])


def array_kernel_store(*args: Any, k: Plan) -> tuple[Any, ...]:
    return array_kernel(*args, k=k)


def array_kernel_product(left: Any, right: Any, *others: object, k: Product) -> tuple[Any]:
    return k(*map(_array_of, (left, right), k.ranks))


def size_dense(*words: int, k: int) -> None:
    for size, stride in zip(words[: len(words) // 2][::-1], words[::-1]):
        require(size > 0 and stride == k)
        k *= size


def array_apart(one: Any, other: Any) -> None:
    require(not np.may_share_memory(one, other))


def array_gather(*args: Any, k: Picking) -> Any:
    operands = [*map(_array_of, args, k.ranks)]
    require(k.is_safe(*operands))
    return k(*operands)


def array_scatter(*args: Any, k: Picking) -> None:
    array_gather(*args, k=k)


def array_call(*args: Any, k: Routine) -> Any:
    return k(*args[: k.count])


def array_call_store(*args: Any, k: Routine) -> Any:
    return k(*args[: k.count])


def array_draw(*args: Any, k: Draw) -> float:
    return float(k(*args[: k.count]))


def array_draw_integer(*args: Any, k: Draw) -> int:
    return int(k(*args[: k.count]))


def array_draw_array(*args: Any, k: Draw) -> Any:
    return k(*args[: k.count])


def array_shuffle(*args: Any, k: Draw) -> None:
    require(args[1].size > 0)  # `permutation` would not have copied it
    k(*args[: k.count])
