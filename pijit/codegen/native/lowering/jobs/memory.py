"""Access to the jobs of `kernels/job.py`. Only one region runs at a time, so the process has one set of them."""

import weakref
from typing import Any

from pijit.arrays.steps import LONGEST_CHAIN
from pijit.codegen.native import symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import primitive
from pijit.codegen.native.primitives import memory_of, select, set_word, word

MEMORY = symbols.zeros("job", (1 + LONGEST_CHAIN) * job.JOB_BYTES // 8)

# Each thread's own memory: its flags, the arguments of a loop, how many units it has done, whether this tile's operands
# have been gathered, its job, the operands' places in this tile, two kinds of partial sums, and the tile that is to be
# reduced. The kernel's scratch memory follows.
FLAGS, CALL, OWN_UNITS, IS_GATHERED, JOB, POINTERS = 0, 8, 104, 112, 120, 128
PARTS = POINTERS + 8 * (job.MOST_OPERANDS + 1)
SUMS = 3072
STARTS = 4096  # a copy of the places, for the kernels of `substitutes.py`
TILE = 4736
SCRATCH = TILE + job.WIDEST * job.BLOCK + 64


_chosen: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_choose = primitive(lambda out, start: _chosen.__setitem__(out, start))
_job = primitive(lambda out: _chosen.get(out) or memory_of(out, MEMORY))


def use_job_of(state: int) -> None:
    """Point a shared function, at its start, to the job that this thread works on rather than the newest."""
    _choose(word(state + JOB, ""))


def place(offset: int) -> int:
    return _job() + offset


def get(offset: int) -> int:
    return word(place(offset), "")


def put(offset: int, value: int) -> None:
    set_word(place(offset), value, "")


def constant(offset: int) -> int:
    return word(get(job.PLAN) + offset)


def has(mode: int) -> bool:
    return constant(job.MODE) & mode != 0


def role(index: int) -> int:
    return constant(job.ROLES + 8 * index)


def operand(index: int) -> int:
    """Give an operand's offset in the job."""
    return job.OPERANDS + job.OPERAND_BYTES * index


def size(axis: int) -> int:
    return get(job.SIZES + 8 * axis)


def stride(index: int, axis: int) -> int:
    return get(operand(index) + job.STRIDES + 8 * axis)


def least(a: int, b: int) -> int:
    return select(a < b, a, b)


def magnitude(a: int) -> int:
    return select(a < 0, -a, a)
