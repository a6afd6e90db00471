"""Decides how many threads a job gets.

Cores may be taken by BLAS's threads, which spin for a while after each product, or by other processes. Nothing says so
in advance. So each run with threads is judged afterwards, and after one that has lost time, jobs run alone for so long
that such losses stay small.
"""

from pijit.codegen.native import array_symbols, symbols
from pijit.codegen.native.kernels import job
from pijit.codegen.native.language import seldom
from pijit.codegen.native.lowering import system
from pijit.codegen.native.lowering.jobs.memory import constant, least
from pijit.codegen.native.primitives import memory_of, set_word, unsigned_quotient, word
from pijit.platform import cores

MOST_THREADS = 64
_COST_OF_A_THREAD = 250_000_000  # in picoseconds; each gets at least so much work
_PAUSE = 50  # times the loss
_LONGEST_PAUSE = 1_000_000_000  # nanoseconds; a process that was stopped for a while has lost nothing by its threads

PAUSED_UNTIL = symbols.zeros("paused_until", 1)


@seldom
def thread_count(cost: int) -> int:
    """A number of threads that the user has set is not questioned."""
    wanted = least(unsigned_quotient(cost, _COST_OF_A_THREAD), MOST_THREADS)
    if wanted < 2:
        return 1
    if constant(job.THREADS):
        return least(wanted, constant(job.THREADS))
    if system.nanoseconds(cores.WALL_CLOCK) < word(memory_of(PAUSED_UNTIL), ""):
        return 1
    return least(least(wanted, system.allowed_cores()), word(memory_of(array_symbols.CORE_ALLOWANCE), ""))


@seldom
def judge_threads(started: int, busy: int, own: int, every: int) -> None:
    """The region's thread has been `busy` for so many nanoseconds with its `own` share of the units."""
    now = system.nanoseconds(cores.WALL_CLOCK)
    if not own or not busy:  # some sandboxes have too coarse a clock to tell
        return
    loss = now - started - unsigned_quotient(busy, own) * every
    if loss > 0:
        set_word(memory_of(PAUSED_UNTIL), now + least(_PAUSE * loss, _LONGEST_PAUSE), "")
