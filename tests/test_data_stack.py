"""The compiler's calls do not cross the end of a chunk of the frame stack."""

import itertools
import sys

from pijit.cpython import layout, memory
from pijit.cpython.data_stack import in_one_chunk


def frame_addresses(depth):
    address = memory.field(sys._getframe(), layout.FRAME_OBJECT_FRAME)
    return [address, *(frame_addresses(depth - 1) if depth else ())]


def distances(addresses):
    return {after - before for before, after in itertools.pairwise(addresses)}


def test_hundreds_of_frames_lie_side_by_side():
    assert len(distances(frame_addresses(400))) > 1
    assert len(distances(in_one_chunk(frame_addresses, 400))) == 1
