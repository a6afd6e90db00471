"""Matches names as `fnmatch` does. That module imports `re`, which is slow, and which an import hook cannot do late."""


def _is_in_set(character: str, members: str) -> bool:
    while members:
        last = 2 if members[1:2] == "-" and members[2:] else 0  # of a range, or of one character
        if members[0] <= character <= members[last]:
            return True
        members = members[last + 1 :]
    return False


def fnmatchcase(name: str, pattern: str) -> bool:
    ends = {0}  # of the starts of the name that match the pattern so far
    while pattern and ends:
        token, pattern = pattern[0], pattern[1:]
        if token == "*":
            ends = {*range(min(ends), len(name) + 1)}
            continue
        is_inverted, members = token == "?", "" if token == "?" else token
        if token == "[" and (close := pattern.find("]", 1 + pattern.startswith("!"))) >= 0:
            is_inverted = pattern.startswith("!")
            members, pattern = pattern[is_inverted:close], pattern[close + 1 :]
        ends = {end + 1 for end in ends if end < len(name) and _is_in_set(name[end], members) != is_inverted}
    return len(name) in ends
