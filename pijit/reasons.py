"""Every cause for which code stays plain or leaves a region."""

from enum import Enum

from pijit.platform.light_typing import NamedTuple


class Reason(Enum):
    """What happened, and what the user can do, if anything would help."""

    INSTRUCTION = ("{} is not compiled", "move that line out of the hot loop")
    CALL = ("the call of {} is not compiled", "move the call out of the hot loop, or write it in Python")
    OPERATION = ("{} is not compiled", "use plain numbers, containers and classes in the hot loop")
    CALLS_OUT = ("calls out: {}", "")
    APART = ("{} is compiled by itself, if that pays", "")
    MANY_TYPES = ("a value here has too many types", "give it few types")
    UNKNOWN_TYPE = ("a value's type is not known yet", "")
    COLD = ("this path has not run yet", "")
    RAISES = ("an exception is raised", "if that happens often, test for the case instead")
    SUSPENDS = ("the function suspends", "make the generator inside the function that consumes it")
    GUARD = ("{} failed", "keep types and ranges steady in the hot loop")
    INDEX = ("an index was out of range", "test the index, rather than catch IndexError")
    OVERFLOW = (
        "an integer outgrew 64 bits",
        "if only the low bits or a remainder matter, take them in that expression",
    )
    LAYOUT = ("an instance's attributes differ from its class's usual ones", "set them all in __init__, in one order")
    OTHER_TYPE = ("a value here has changed type{}", "give it one type")
    OTHER_ENTRY = ("the variables have other types than before", "use the same types in each call")
    CHANGED = ("{} has changed", "pass what changes as an argument, or set it before the hot code runs")
    FINALISER = ("an object with a finaliser or a weak reference died", "keep such objects alive until after the loop")
    TOO_LARGE = ("it is too large: over {}", "split the function")
    NO_GAIN = ("compiled code would not be faster", "remove the breaks nearby")
    NO_GAIN_BEFORE = ("compiled code was not faster in an earlier run", "`pijit cache clear` has it tried again")
    MEASURED = ("compiled code ran at {}x the plain speed", "remove the breaks and exits nearby")
    SLIM_GAIN = (
        "compiled code ran at {}x the plain speed, too little to keep it",
        "remove the breaks and exits nearby",
    )
    COSTLY_EXITS = ("its exits cost more than compiled code saved", "remove the breaks and exits nearby")
    UNSTORABLE = ("compiled code could not be stored: {}", "")
    MISMATCH = ("stored code was not installed: {}", "")
    TRIED = ("it has run compiled for long enough for a test", "`--pijit-all` keeps it compiled")
    UNSTEADY = ("it was recompiled too often", "keep types and globals steady")
    FAULT = ("a fault in pijit: {}", "please report it, with the output of `pijit env`")


class Fallback(NamedTuple):
    reason: Reason
    subject: str = ""

    @property
    def remedy(self) -> str:
        return self.reason.value[1]

    def __str__(self) -> str:
        return self.reason.value[0].format(self.subject)
