"""The methods of `re.Match`.

Matching itself stays a call out: it can take any time at all, and only a signal handler can stop it.
"""

from pijit.capture.stdlib import library
from pijit.capture.stdlib.library import add_rows
from pijit.cpython.originals import operator, re
from pijit.graph.kinds import DICT, INT, TUPLE

library.LETTERS |= {"m": (re.Match,), "g": (int, bool, str)}  # a match, and a group's number or name
library.HOLDING["m"] = vars(re.Match)["string"], (str, bytes)  # any other text is asked for its buffer

add_rows(re.Match, "group", "m?g", example="")
add_rows(re.Match, "group", "mgg*", TUPLE, items="")
add_rows(operator, "getitem", "mg", example="")
add_rows(re.Match, "groups", "m", TUPLE, items="")
add_rows(re.Match, "groupdict", "m", DICT, items="")
add_rows(re.Match, "start end", "m?g", INT)
add_rows(re.Match, "span", "m?g", TUPLE)
