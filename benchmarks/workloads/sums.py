"""One loop that sums into a local, a field, a global, a cell or an item. All should take about as long as the first.

Each workload is a function `NAME` with a companion `NAME_args()` that builds fresh arguments.
"""

_COUNT = 20_000  # they fit the cache, so that waiting for memory hides no difference
_total = 0


class _Account:
    def __init__(self, total):
        self.total = total


def _ints():
    return [n * 7919 % 1000 for n in range(_COUNT)]


def _floats():
    return [n / 7 for n in _ints()]


def _adder(total):
    def add(value):
        nonlocal total
        total += value
        return total

    return add


def ints_into_local(values):
    total = 0
    for value in values:
        total += value
    return total


def ints_into_local_args():
    return (_ints(),)


def ints_into_field(values, account):
    for value in values:
        account.total += value
    return account.total


def ints_into_field_args():
    return _ints(), _Account(0)


def ints_into_global(values):
    global _total
    _total = 0
    for value in values:
        _total += value
    return _total


def ints_into_global_args():
    return (_ints(),)


def ints_into_cell(values, add):
    for value in values:
        add(value)
    return add(0)


def ints_into_cell_args():
    return _ints(), _adder(0)


def ints_into_item(values, totals):
    for value in values:
        totals[1] += value
    return totals[1]


def ints_into_item_args():
    return _ints(), [0] * 3


def ints_into_entry(values, totals):
    for value in values:
        totals["sum"] += value
    return totals["sum"]


def ints_into_entry_args():
    return _ints(), {"sum": 0}


def floats_into_local(values):
    total = 0.0
    for value in values:
        total += value
    return total


def floats_into_local_args():
    return (_floats(),)


def floats_into_field(values, account):
    for value in values:
        account.total += value
    return account.total


def floats_into_field_args():
    return _floats(), _Account(0.0)


def floats_into_global(values):
    global _total
    _total = 0.0
    for value in values:
        _total += value
    return _total


def floats_into_global_args():
    return (_floats(),)


def floats_into_cell(values, add):
    for value in values:
        add(value)
    return add(0.0)


def floats_into_cell_args():
    return _floats(), _adder(0.0)


def floats_into_item(values, totals):
    for value in values:
        totals[1] += value
    return totals[1]


def floats_into_item_args():
    return _floats(), [0.0] * 3


def floats_into_entry(values, totals):
    for value in values:
        totals["sum"] += value
    return totals["sum"]


def floats_into_entry_args():
    return _floats(), {"sum": 0.0}
