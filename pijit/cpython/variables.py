"""Lets values that are never alive together share a variable, since a call has to set up and clear each one."""

from pijit.cpython.originals import collections
from pijit.platform.light_typing import Any

PLACE, PROTECT = "place", "protect"  # among the instructions: a label, and the handler of those that follow
ENDS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT", "RETURN_VALUE", "RERAISE")
_READS = ("LOAD_FAST", "DELETE_FAST")

Item = tuple[Any, ...]


def _alive_after(items: list[Item], bits: dict[str, int]) -> dict[int, int]:
    """Give, for the position of each item, a bit for each variable that what stands after it may still read."""
    handlers, handler = [], None
    for name, *arg in items:
        handler = arg[0] if name is PROTECT else handler
        handlers.append(handler)
    at_label: dict[Any, int] = {item[1]: 0 for item in items if item[0] is PLACE}
    found, changed = {}, True
    while changed:
        alive, changed = 0, False
        for index in reversed(range(len(items))):
            name, arg = items[index][0], items[index][-1]
            found[index] = alive
            if name is PLACE:
                changed |= at_label[arg] != alive
                at_label[arg] = alive
            elif name == "STORE_FAST":
                alive &= ~bits[arg]
            elif name in _READS:
                alive |= bits[arg] | (at_label.get(handlers[index], 0) if name == "DELETE_FAST" else 0)
            elif name is not PROTECT:
                alive = (0 if name in ENDS else alive) | at_label.get(arg, 0) | at_label.get(handlers[index], 0)
    return found


def _bits_of(items: list[Item], parameters: list[str]) -> dict[str, int]:
    names = dict.fromkeys([*parameters, *(item[1] for item in items if item[0] == "STORE_FAST")])
    return {name: 1 << n for n, name in enumerate(names)}


def delete_when_dead(items: list[Item], parameters: list[str], large: set[str]) -> list[Item]:
    """Delete each of these variables where it is no longer needed, since its value may take much memory."""
    if not large:
        return items
    bits = _bits_of(items, parameters)
    alive, chosen = _alive_after(items, bits), [name for name in bits if name in large and name not in parameters]
    result = items[:1]
    for index, item in enumerate(items[1:], 1):
        result.append(item)
        if item[0].isupper() and item[0] not in ENDS:  # it is a real instruction, and the next follows it
            dead = (alive[index - 1] | (bits[item[1]] if item[0] == "STORE_FAST" else 0)) & ~alive[index]
            result += [("DELETE_FAST", name) for name in chosen if dead & bits[name]] if dead else []
    return result


def share_variables(items: list[Item], parameters: list[str]) -> list[Item]:
    """Rename the variables, and drop the copies that have become needless."""
    bits = _bits_of(items, parameters)
    names = list(bits)
    clashes: dict[str, int] = collections.defaultdict(int)  # what is alive when each is stored
    partners: dict[str, list[str]] = collections.defaultdict(list)
    for index, alive in _alive_after(items, bits).items():
        if items[index][0] != "STORE_FAST":
            continue
        name, before = items[index][1], items[index - 1]
        clashes[name] |= alive
        if before[0] == "LOAD_FAST":
            partners[name].append(before[1])
            partners[before[1]].append(name)

    homes = {name: name for name in parameters}
    residents = {name: (bits[name], clashes[name]) for name in parameters}
    for name in names[len(parameters) :]:
        for home in (*(homes[other] for other in partners[name] if other in homes), *residents, name):
            members, their_clashes = residents.get(home, (0, 0))
            if not (members & clashes[name] or their_clashes & bits[name]):
                homes[name], residents[home] = home, (members | bits[name], their_clashes | clashes[name])
                break

    shared: list[Item] = []
    for item in items:
        item = (item[0], homes[item[1]]) if item[0] in (*_READS, "STORE_FAST") else item
        if item[0] == "STORE_FAST" and shared[-1] == ("LOAD_FAST", item[1]):
            shared.pop()
        else:
            shared.append(item)
    return shared
