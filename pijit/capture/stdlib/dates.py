"""`datetime`. Only a time zone or a subclass can bring user code into these functions."""

from types import NoneType

from pijit.capture.stdlib import library
from pijit.capture.stdlib.builtins import Rule, rule
from pijit.capture.stdlib.library import add_rows
from pijit.capture.walker.interpreter import Interpreter
from pijit.capture.walker.state import Outcome
from pijit.cpython.originals import datetime, operator
from pijit.graph import kinds
from pijit.graph.kinds import BOOL, FLOAT, INT, STR
from pijit.graph.nodes import Value

_DATE, _MOMENT, _SPAN = map(kinds.exact, (datetime.date, datetime.datetime, datetime.timedelta))

library.LETTERS |= {
    "D": (datetime.date,),
    "M": (datetime.datetime,),
    "Z": (datetime.datetime,),  # for functions that ask its time zone
    "T": (datetime.timedelta,),
}
library.HOLDING["Z"] = vars(datetime.datetime)["tzinfo"], (NoneType, datetime.timezone)

add_rows(datetime, "date", "iii", _DATE)
add_rows(datetime, "datetime", "iii?iiii", _MOMENT)
add_rows(datetime, "timedelta", "?rrrrrrr", _SPAN)
add_rows(datetime.date, "fromordinal", "i", _DATE)
add_rows(datetime.date, "fromisoformat", "s", _DATE)
add_rows(datetime.datetime, "fromisoformat", "s", _MOMENT)

for _letter in "DM":
    add_rows(datetime.date, "weekday isoweekday toordinal", _letter, INT)
add_rows(datetime.date, "isoformat", "D", STR)
add_rows(datetime.date, "replace", "D", _DATE, year="i", month="i", day="i")
add_rows(datetime.datetime, "isoformat", "Z", STR)
add_rows(datetime.datetime, "date", "M", _DATE)
add_rows(datetime.datetime, "replace", "M", _MOMENT, day="i", hour="i", minute="i", second="i", microsecond="i")
add_rows(datetime.timedelta, "total_seconds", "T", FLOAT)

for _letter, _kind in (("D", _DATE), ("M", _MOMENT), ("T", _SPAN)):
    add_rows(operator, "add sub", f"{_letter}T", _kind)
    add_rows(operator, "add", f"T{_letter}", _kind)
for _letters in ("DD", "ZZ", "TT"):
    add_rows(operator, "sub", _letters, _SPAN)
    add_rows(operator, "lt le eq ne gt ge", _letters, BOOL)
add_rows(operator, "mul truediv", "Tr", _SPAN)
add_rows(operator, "mul", "rT", _SPAN)
add_rows(operator, "floordiv", "Ti", _SPAN)
add_rows(operator, "floordiv", "TT", kinds.BIG)
add_rows(operator, "truediv", "TT", FLOAT)
add_rows(operator, "mod", "TT", _SPAN)


def _by_position(cls: type, parameters: str, required: int) -> Rule:
    """Make a rule that passes a constructor's keywords by position. What is left out is zero."""
    names = parameters.split()

    def run(cx: Interpreter, /, *args: Value, **named: Value) -> Outcome | None:
        if not named or not set(names[len(args) : required]) <= named.keys() <= set(names[len(args) :]):
            return None
        rest = names[len(args) : max(map(names.index, named)) + 1]
        return library.call(cx, cls, [*args, *(named.get(name, cx.const(0)) for name in rest)])

    return run


for _cls, _parameters, _required in (
    (datetime.date, "year month day", 3),
    (datetime.datetime, "year month day hour minute second microsecond", 3),
    (datetime.timedelta, "days seconds microseconds milliseconds minutes hours weeks", 0),
):
    rule(_cls)(_by_position(_cls, _parameters, _required))
