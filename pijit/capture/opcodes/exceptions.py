"""Raising and handling. An exception that the region raises and catches is virtual, as are its traceback and frames.

Their forms are in `graph/forms.py`, and `runtime/raising.py` builds them at an exit. `catching.py` has the real ones.
"""

from pijit.capture import standins
from pijit.capture.objects import classes, generators, sequences, virtuals
from pijit.capture.opcodes import iteration
from pijit.capture.walker.interpreter import Interpreter, instruction
from pijit.capture.walker.state import Frame, Invoke, Opaque, Outcome, Unexpected
from pijit.cpython import layout, memory
from pijit.cpython.frames import failed_generators_keep_their_caller
from pijit.cpython.semantics import GENERATOR_RESULT_HAS_CONTEXT
from pijit.graph import forms, kinds, ops
from pijit.graph.nodes import Link, Then, Value, ValueNode, Virtual
from pijit.reasons import Reason

_MOST_ENTRIES = 24  # of all the tracebacks that one state holds
CALLER = -1  # in the place of a catcher's depth: the exception leaves the unit
_TRACEBACK_OF = vars(BaseException)["__traceback__"].__get__


def is_plain(cls: type) -> bool:
    """Whether each builtin base does no more with its arguments than keep them."""
    bases = [base for base in memory.bases_of(cls)[:-1] if not classes.is_mutable(base) and base is not StopIteration]
    slots = (layout.TYPE_NEW, layout.TYPE_INIT)
    return memory.inherits(cls, BaseException) and all(
        memory.field(base, slot) == memory.field(BaseException, slot) for base in bases for slot in slots
    )


def make(cx: Interpreter, cls: type, args: Value, **fields: Value) -> Virtual:
    return cx.virtual(forms.EXCEPTION, forms.Named(kinds.exact(cls), ("args", *fields)), args, *fields.values())


def _tuple(cx: Interpreter, items: tuple[Value, ...]) -> Value:
    return cx.virtual(forms.TUPLE, None, *items) if items else cx.const(())


def initialise(cx: Interpreter, base: type, exception: Value, args: tuple[Value, ...]) -> None:
    """Do the work of a builtin class's `__init__`."""
    virtuals.set_field(cx, exception, "args", _tuple(cx, args))
    if base is StopIteration:
        virtuals.set_field(cx, exception, "value", args[0] if args else cx.none)


def construct(cx: Interpreter, cls: type, args: tuple[Value, ...], keywords: tuple[str, ...]) -> Outcome:
    init = classes.find(cx, cls, "__init__")
    usual = (
        is_plain(cls)
        and classes.is_subclass(cx, cls, BaseException)
        and classes.find(cx, type(cls), "__call__").builtin_owner is type
        and classes.find(cx, cls, "__del__").form == "missing"
        and all(classes.find(cx, cls, name).form == "builtin" for name in ("__new__", *forms.EXCEPTION_FIELDS))
        and (not memory.inherits(cls, StopIteration) or classes.find(cx, cls, "value").form == "builtin")
    )
    if not usual or not (init.form == "function" or (init.builtin_owner and not keywords)):
        raise Opaque(memory.name_of(cls), Reason.CALL)
    exception = make(cx, cls, _tuple(cx, args[: len(args) - len(keywords)]))
    if init.form == "function":
        return Invoke(cx.const(init.value), (exception, *args), keywords, standins.after_init, (exception,))
    if not memory.inherits(init.builtin_owner, BaseException) or not memory.inherits(cls, init.builtin_owner):
        raise Opaque(memory.name_of(cls), Reason.CALL)
    initialise(cx, init.builtin_owner, exception, args)
    return exception


def stop_iteration(cx: Interpreter, result: Value) -> Invoke:
    """Give the call that raises the exception which a generator's return becomes."""
    view = cx.view(result)
    may_be_none = isinstance(view, ValueNode) and kinds.admits(view.kind, kinds.NONE)
    is_none = view is cx.none or (may_be_none and cx.choose(cx.emit(ops.TEST_KIND, cx.real(view), attr=kinds.NONE)))
    args = () if is_none else (result,)
    exception = make(cx, StopIteration, cx.const(()))
    initialise(cx, StopIteration, exception, args)
    has_context = is_none or GENERATOR_RESULT_HAS_CONTEXT
    return Invoke(cx.const(standins.fail if has_context else standins.fail_without_context), (exception,))


def handled_exception(cx: Interpreter) -> Value | None:
    """The exception of the innermost handler that is running, if this unit has entered one."""
    for frame in reversed(cx.state.frames):
        for value in reversed(frame.slots[len(frame.listing.names) :]):
            if (shape := cx.shape(value, forms.HANDLING)) is not None:
                return shape.fields[0]
    return None


def _marker(cx: Interpreter, depth: int) -> Virtual | None:
    return next((handle for handle, shape in cx.state.shapes.items() if shape[:2] == (forms.LIVE_FRAME, depth)), None)


def _guard_objects_are_private(cx: Interpreter, frames: list[Frame]) -> None:
    for frame in frames:
        if not frame.object.is_const:
            cx.guard(cx.emit(ops.OBJECT_IS_PRIVATE, frame.object))


def require_forgotten(cx: Interpreter) -> None:
    """Leave the return or yield of the running frame to CPython if a traceback still mentions that frame."""
    depth = len(cx.state.frames) - 1
    _guard_objects_are_private(cx, [cx.frame])
    if _marker(cx, depth) is not None:
        cx.state.moved = True
        cx.checkpoint()  # it drops what nothing holds
        if _marker(cx, depth) is not None:
            raise Opaque("keeping an exception past the end of its frame")


def _live_frame(cx: Interpreter, depth: int) -> Virtual:
    return _marker(cx, depth) or cx.virtual(forms.LIVE_FRAME, depth)


def _ends_loop(frame: Frame, cls: type) -> bool:
    return frame.link is not None and frame.link.then is Then.NEXT and memory.inherits(cls, StopIteration)


def catcher_of(cx: Interpreter, cls: type) -> int:
    """The depth of the frame that goes on, in a handler or after its loop; `CALLER` if there is none."""
    frames = cx.state.frames
    for depth in reversed(range(len(frames))):
        frame = frames[depth]
        if frame.listing.handlers[frame.pc] is not None:
            return depth
        if _ends_loop(frame, cls):
            return depth - 1
        if frame.link and frame.link.then.is_generator and memory.inherits(cls, StopIteration):
            raise Opaque(reason=Reason.RAISES)  # a generator turns it into a RuntimeError
    return CALLER


def _catcher(cx: Interpreter, exception: Value) -> int:
    """Find the catcher of a virtual exception, which cannot end a frame that a real traceback mentions."""
    catcher = catcher_of(cx, virtuals.class_of(cx, exception))
    if catcher == CALLER:
        raise Opaque(reason=Reason.RAISES)
    _guard_objects_are_private(cx, cx.state.frames[catcher + 1 :])
    return catcher


def _add_entry(cx: Interpreter, exception: Value) -> None:
    frame = cx.frame
    if not frame.hidden and isinstance(exception, Virtual):
        rest = virtuals.fields_of(cx, exception).get("__traceback__", cx.none)
        entry = cx.virtual(
            forms.TRACEBACK, forms.Position(frame.listing, frame.pc), rest, _live_frame(cx, len(cx.state.frames) - 1)
        )
        virtuals.set_field(cx, exception, "__traceback__", entry)


def _leave_frame(cx: Interpreter, position: int) -> None:
    frames = cx.state.frames
    frame, marker = frames[-1], _marker(cx, len(frames) - 1)
    assert frame.link is not None
    cx.pop(len(frame.slots) - len(frame.listing.names))
    frames.pop()
    if is_generator := frame.link.then.is_generator:
        generators.finish(cx, frame.link.extras[0])
    if marker is not None:
        caller = max(depth for depth, outer in enumerate(frames) if not outer.hidden)
        back = _live_frame(cx, caller) if not is_generator or failed_generators_keep_their_caller() else cx.none
        cx.reshape(marker, forms.DEAD_FRAME, forms.Ended(frame.listing, frame.scope, position), *frame.slots, back)
    for value in (*frame.slots, *frame.link.extras):
        cx.release(value)


def unwind(cx: Interpreter, exception: Value, catcher: int, position: int, ends_loop: bool = False) -> None:
    """Leave the frames above the catcher, and go to its handler or past its loop."""
    cx.pause = True
    while len(cx.state.frames) - 1 > catcher:
        _leave_frame(cx, position)
        position = cx.frame.pc
        if not ends_loop or len(cx.state.frames) - 1 > catcher:
            _add_entry(cx, exception)
    if ends_loop:
        iteration.end_loop(cx, cx.none)
        cx.release(exception)
        return
    listing = cx.frame.listing
    handler = listing.handlers[cx.frame.pc]
    assert handler is not None
    cx.pop(len(cx.stack) - len(listing.names) - (handler.depth_and_lasti >> 1))
    if handler.depth_and_lasti & 1:
        cx.push(cx.virtual(forms.POSITION, forms.Position(listing, position)))
    cx.push(exception)
    cx.next = handler.target


def _unwind_virtual(cx: Interpreter, exception: Value, catcher: int, position: int) -> None:
    cls = virtuals.class_of(cx, exception)
    unwind(cx, exception, catcher, position, any(_ends_loop(frame, cls) for frame in cx.state.frames[catcher + 1 :]))


def _pass_on(cx: Interpreter, exception: Value, position: int) -> None:
    """Raise an exception whose traceback has the running frame already."""
    if isinstance(exception, Virtual):
        _unwind_virtual(cx, exception, _catcher(cx, exception), position)
    elif (catcher := catcher_of(cx, BaseException)) == len(cx.state.frames) - 1:
        unwind(cx, exception, catcher, position)
    else:
        raise Opaque(reason=Reason.RAISES) if catcher == CALLER else Opaque("passing on a real exception")


def _instance(cx: Interpreter, operand: Value) -> Outcome:
    value = cx.narrow(operand)
    if cx.shape(value, forms.EXCEPTION) is not None:
        return value
    if isinstance(value, ValueNode) and value.is_const and memory.inherits(type(value.attr), type):
        return construct(cx, value.attr, (), ())
    raise Opaque("raising an exception that was made outside the compiled code")


@instruction
def throw(cx: Interpreter, count: int) -> None:
    frames, handled = cx.state.frames, handled_exception(cx)
    may_end_loop = any(frame.link and frame.link.then is Then.NEXT for frame in frames)
    if not (cx.is_tried or may_end_loop) or (not count and handled is None):
        raise Opaque(reason=Reason.RAISES)
    cx.checkpoint()  # which puts the values in the order in which the exception releases them
    if not count and handled is not None:
        _pass_on(cx, handled, cx.frame.pc)
        return
    if isinstance(handled, ValueNode) or cx.place()[:2] in cx.session.lessons.raising_for_real:
        raise Opaque("an exception that a callee may see")
    exception = _instance(cx, cx.stack[-count])
    if isinstance(exception, Invoke) and count == 1:
        cx.finish(exception, 1, Then.AGAIN)
        return
    cause = cx.none if count == 1 or cx.narrow(cx.stack[-1]) is cx.none else _instance(cx, cx.stack[-1])
    if isinstance(exception, Invoke) or isinstance(cause, Invoke):
        raise Opaque("this use of raise ... from")
    cls = virtuals.class_of(cx, exception)
    if not (any(_ends_loop(frame, cls) for frame in frames) or cx.site.operands or cx.expects_error):
        raise Unexpected(Reason.COLD, cx.const(cls), 1) if cx.is_tried else Opaque(reason=Reason.RAISES)
    is_new = "__traceback__" not in virtuals.fields_of(cx, exception)
    entries = sum(shape.form is forms.TRACEBACK for shape in cx.state.shapes.values())
    if not (is_new or exception is handled) or entries > _MOST_ENTRIES:
        raise Opaque("raising an earlier exception again")
    if is_new and any(
        shape.form is forms.EXCEPTION and exception in shape.fields for shape in cx.state.shapes.values()
    ):
        raise Opaque("raising another exception's cause")
    catcher = _catcher(cx, exception)
    if is_new:
        virtuals.set_field(cx, exception, "__context__", handled or cx.virtual(forms.OUTER_EXCEPTION, None))
    if count == 2:
        virtuals.set_field(cx, exception, "__cause__", cause)
    _add_entry(cx, exception)
    _unwind_virtual(cx, exception, catcher, cx.frame.pc)


def throw_into(cx: Interpreter, link: Link, operands: int) -> None:
    """Raise the link's second extra at the yield of the generator that is its first. It gets no context there."""
    exception, state = _instance(cx, link.extras[1]), cx.state
    entries = sum(shape.form is forms.TRACEBACK for shape in state.shapes.values())
    if isinstance(exception, Invoke) or entries > _MOST_ENTRIES:
        raise Opaque("throwing such an exception")
    if "__traceback__" in virtuals.fields_of(cx, exception) and exception is not handled_exception(cx):
        raise Opaque("raising an earlier exception again")
    generators.resume(cx, link, cx.none)
    cx.frame.pc -= 1
    try:
        if cx.place()[:2] in cx.session.lessons.raising_for_real:
            raise Opaque("an exception that a callee may see")
        catcher = _catcher(cx, exception)
    except Opaque:
        state.frames.pop()
        raise
    cx.pop(operands, caller=True)
    _add_entry(cx, exception)
    _unwind_virtual(cx, exception, catcher, cx.frame.pc)


def _caught(cx: Interpreter, value: Value) -> Value:
    if cx.shape(value, forms.EXCEPTION) is not None:
        return value
    if not cx.calls_out:
        raise Opaque("an exception that was raised outside the compiled code")
    return cx.real(value)


def position_of_reraise(cx: Interpreter, distance: int) -> int:
    if not distance:
        return cx.frame.pc
    if (shape := cx.shape(cx.stack[-1 - distance], forms.POSITION)) is None:
        raise Opaque(reason=Reason.RAISES)
    return shape.detail.pc


@instruction
def reraise(cx: Interpreter, distance: int) -> None:
    cx.checkpoint()  # as for `throw`
    _pass_on(cx, _caught(cx, cx.stack[-1]), position_of_reraise(cx, distance))


def _matches(cx: Interpreter, exception: Value, cls: type) -> bool:
    if isinstance(exception, ValueNode):
        return cx.choose(cx.emit(ops.ERROR_MATCHES, exception, cx.const(cls)))
    return classes.is_subclass(cx, virtuals.class_of(cx, exception), cls)


@instruction
def end_async_for(cx: Interpreter, arg: None) -> None:
    if _matches(cx, _caught(cx, cx.stack[-1]), StopAsyncIteration):
        cx.pop(2)
    else:
        reraise(cx, 0)


@instruction
def push_exc_info(cx: Interpreter, arg: None) -> None:
    exception = _caught(cx, cx.stack[-1])
    cx.stack.insert(-1, cx.virtual(forms.HANDLING, None, exception))


@instruction
def pop_except(cx: Interpreter, arg: None) -> None:
    marker = cx.stack[-1]
    if (shape := cx.shape(marker, forms.HANDLING)) is None:
        raise Opaque("the end of a handler that CPython entered")
    cx.reshape(marker, forms.HANDLED, None)
    cx.stack.pop()
    cx.release(shape.fields[0])


@instruction
def match_exception(cx: Interpreter, arg: None) -> None:
    exception, wanted = _caught(cx, cx.stack[-2]), sequences.classes_in(cx, cx.stack[-1])
    if wanted is None or not all(classes.is_subclass(cx, each, BaseException) for each in wanted):
        raise Opaque("this except clause")
    cx.finish(cx.const(any(_matches(cx, exception, each) for each in wanted)), 1)


def call_of_exit(cx: Interpreter, callee_slots: int) -> Invoke:
    exception = _caught(cx, cx.stack[-1])
    callee, *bound = (value for value in cx.stack[-3 - callee_slots : -3] if value is not cx.null)
    cls: Value
    trace: Value
    if isinstance(exception, ValueNode):
        cls, trace = (cx.emit(ops.CALL_READ, exception, attr=function) for function in (type, _TRACEBACK_OF))
    else:
        cls = cx.const(virtuals.class_of(cx, exception))
        trace = virtuals.fields_of(cx, exception).get("__traceback__", cx.none)
    return Invoke(callee, (*bound, cls, exception, trace))


@instruction
def exit_with_error(cx: Interpreter, callee_slots: int) -> None:
    cx.finish(call_of_exit(cx, callee_slots), 0)
