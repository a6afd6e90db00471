"""What happens to hot code: it is observed, compiled and reviewed."""

from pijit import compiler, diagnostics, driver, entries, numpy_support
from pijit.control.attempt import attempt, has_room, must_be_whole
from pijit.control.exits import on_exit
from pijit.control.gates import ask_again, give_up, make_observer, resume_after
from pijit.faults import GraphBreakError
from pijit.graph.nodes import Leave, Program
from pijit.reasons import Fallback, Reason
from pijit.runtime import own_builtins
from pijit.runtime.gate import Gate
from pijit.strategy import budget, heat, payoff, verdicts
from pijit.strategy.history import Step
from pijit.strategy.review import covered_gates


def advance(gate: Gate, frame: int, step: Step) -> bool:
    """Take the strategy's step. True if the routine's code has changed, or the gate is to be asked again at once."""
    routine, history = gate.routine, gate.history
    if step is Step.RETIRE:
        give_up(gate, Fallback(Reason.NO_GAIN))
        return True
    if not has_room(routine):
        return False
    numpy_support.load()
    if step in (Step.GUESS, Step.COMPILE) and attempt(gate, _compile, gate, frame, step is Step.GUESS):
        return True
    if step is Step.GLANCE:
        history.observer = make_observer(routine, 1000, 3000, gate)
    else:
        history.observations += 1
        # What is left to CPython often comes late in a call, and the hook must not compile in ignorance of it.
        is_thorough = history.observations == 1 and not routine.is_invited and gate.pc not in routine.listing.loops
        history.observer = make_observer(routine, 15_000 if is_thorough else 2000, 80_000, gate)
    gate.count_down(1, driver.land)  # this pass asks again, before tracing has begun
    return False


def _compile(gate: Gate, frame: int, is_guess: bool) -> bool:
    """False if it was a guess, and observing should come first."""
    routine, history, started = gate.routine, gate.history, budget.elapsed()
    captured = compiler.build_graph(gate, frame)
    program, breaks = captured.program, diagnostics.breaks(captured.program)
    for end in breaks if must_be_whole(gate) else ():
        if end.reason.reason is not Reason.RAISES:
            raise GraphBreakError(diagnostics.describe_break(end))
    pays = payoff.pays(program, gate, None if captured.is_native else lambda: compiler.bytecode_saving(program))
    if is_guess and not payoff.is_safe_guess(program, gate) and (pays or not payoff.is_settled(program)):
        return False
    history.due = False
    history.compilations += 1
    history.near_arrays = payoff.has_array_work(program) or heat.is_near_arrays(gate, frame)
    for end in breaks:
        routine.note(end.place.listing, end.place.pc, end.reason)
    if not pays:
        _decline(gate, program)
        return True
    program.assumptions.sort(key=lambda assumption: -history.misses[str(assumption.origin)] if history.misses else 0)
    region = compiler.generate(gate, captured)
    region.account, region.on_exit = heat.note_compilation(budget.elapsed() - started), on_exit
    region.account.has_arrays = payoff.has_array_work(program)
    region.account.is_in_doubt = payoff.is_in_doubt(program, gate, region.is_native)
    history.repeats += region.size == history.replaced_size
    budget.credit(region)
    entries.add(gate, region)
    routine.counters.add("compilations")
    routine.counters.add("native_regions", region.is_native)
    return True


def go_on(gate: Gate, frame: int) -> bool:
    """A gate that has entries asks: a pause has ended, or a stage of its review."""
    review = gate.history.review
    if review is None:
        entries.arrange(gate, gate.regions)
        return False
    region = gate.regions[0]
    try:
        review.send(frame)
    except StopIteration as verdict:
        if verdict.value is not False:
            entries.arrange(gate, gate.regions)
        elif verdicts.may_do_better(gate, region):
            ask_again(gate, without=region)
        else:
            for loser in (*covered_gates(gate, region), gate):
                give_up(loser, Fallback(Reason.NO_GAIN))
    return True


def _decline(gate: Gate, program: Program) -> None:
    """The region would not pay. What follows its opaque operations still might."""
    for block in program.units[0].blocks:
        if isinstance(block.end, Leave) and block.end.planned:
            resume_after(gate.routine, block.end.checkpoint.attr.frames[0].pc, gate)
    give_up(gate, Fallback(Reason.NO_GAIN))


own_builtins.pin()
