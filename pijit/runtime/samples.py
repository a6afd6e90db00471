"""Objects with which compiled code compares the program's own."""

from pijit.cpython.originals import array
from pijit.platform.light_typing import Any
from pijit.runtime.remaking import remade


@remade
def sample_array(typecode: str) -> Any:
    return array.array(typecode)
