"""Arrays whose memory tells which pages have been written, even if they were given the bytes that they had."""

import mmap
import tempfile

import numpy as np

PAGE = mmap.PAGESIZE


class WatchedMemory(mmap.mmap):
    """A private mapping of a file. A page follows the file until it is first written."""

    def written_pages(self):
        for contents in (np.invert(self.contents), self.contents):
            self.file.seek(0)
            self.file.write(contents)
            if contents is not self.contents:
                differs = np.frombuffer(self, np.uint8) != contents
        return np.flatnonzero(differs.reshape(-1, PAGE).any(axis=1)).tolist()

    def __del__(self):
        self.file.close()


def watched(values, boundary=0):
    """A copy of the array in C order, in which a page begins at the element with this flat index."""
    offset = -boundary * values.itemsize % PAGE
    contents = np.zeros(((offset + values.nbytes) // PAGE + 1) * PAGE, np.uint8)
    contents[offset : offset + values.nbytes] = np.frombuffer(values.tobytes(), np.uint8)
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.write(contents)
    memory = WatchedMemory(file.fileno(), contents.size, access=mmap.ACCESS_COPY)
    memory.file, memory.contents = file, contents
    return np.ndarray(values.shape, values.dtype, memory, offset)


def written_pages(array):
    """None unless it is a watched array."""
    return array.base.written_pages() if isinstance(getattr(array, "base", None), WatchedMemory) else None
