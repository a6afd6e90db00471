"""Defines what a row in the table of virtual objects says. The rows are in `forms.py`."""

from collections.abc import Callable, Sequence

from pijit.platform.light_typing import Any, Generic, TypeVar

Detail = TypeVar("Detail")
Field = TypeVar("Field")

# Makes one call of a C function, given the function and its arguments. At an exit it makes the call at once. In
# capture it adds a node that will, and the fields and results that it is given are nodes too.
Call = Callable[..., Any]

ALL = 1 << 30  # as a number of fields


class Form(Generic[Detail]):
    """One sort of virtual object. Such an object is a form, a `Detail` that capture knows, and fields that may vary."""

    name: str
    cls: type | Callable[[Detail], type] | None  # None if it depends on more than capture knows
    # Builds the object, as `make(call, detail, *fields)`. None if that takes frames, which only an exit can make.
    make: Callable[..., Any] | None

    made_from: int = ALL  # `make` gets so many of the first fields
    # Stores the other fields, as `fill(object, detail, fields)`. They may lead back to the object.
    fill: Callable[[Any, Detail, list[Any]], None] | None = None
    can_escape: bool = True  # a region can build it; if not, a region exits to have it built
    can_be_in_cycle: bool = False  # a region can build it while a cell that it holds leads back to it
    release_order: Callable[[Detail, int], Sequence[int]] | None = None  # of so many fields; by default, first to last

    has_items: bool = False  # it is a sequence of its fields
    has_named_fields: bool = False  # its detail is a `Named`
    runs_python: bool = False  # when it is called or stepped
    keeps_paths_apart: bool = False  # paths on which its detail differs are not joined
    is_of_exception: bool = False  # the same, but only while the exception is being handled

    is_iterator: bool = False
    is_generator: bool = False
    sources: int = 0  # so many of its first fields are the iterators from which it takes its items
    is_inline: bool = False  # capture takes its steps in `opcodes/advancing.py`, if it can take its sources' there
    has_stand_in: bool = False  # otherwise `<name>_step` in `standins/steps.py` takes them
    stays_exhausted: bool | None = True  # a step after its end does nothing; None if that is up to its sources

    def __init__(
        self,
        name: str,
        cls: type | Callable[[Detail], type] | None = None,
        make: Callable[..., Any] | None = None,
        **facts: Any,
    ) -> None:
        assert facts.keys() <= vars(Form).keys(), facts
        self.name, self.cls, self.make = name, cls, make
        vars(self).update(facts)

    def __repr__(self) -> str:
        return self.name

    def class_for(self, detail: Detail) -> type | None:
        return self.cls if self.cls is None or isinstance(self.cls, type) else self.cls(detail)

    def sources_among(self, fields: Sequence[Field]) -> Sequence[Field]:
        return fields[: self.sources]

    def in_order_of_release(self, detail: Detail, fields: Sequence[Field]) -> Sequence[Field]:
        if self.release_order is None:
            return fields
        return [fields[index] for index in self.release_order(detail, len(fields))]
