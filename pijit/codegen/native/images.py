"""Machine code as plain data, and the loading of it, which needs no LLVM."""

import weakref
from collections.abc import Iterable

from pijit.codegen.native import symbols
from pijit.cpython.memory import BYTES, WORDS
from pijit.platform import address_space

SHARED = "pijit.codegen.native.lowering."  # how the name of a shared function starts


class Image:
    """At `data_start` stand the addresses of its imports, and zeros follow."""

    def __init__(
        self, code: bytes, data_start: int, size: int, imports: tuple[str, ...], exports: dict[str, int]
    ) -> None:
        self.code, self.data_start, self.size, self.imports, self.exports = code, data_start, size, imports, exports

    def fields(self) -> tuple[object, ...]:
        return self.code, self.data_start, self.size, self.imports, self.exports


class Library:
    """An image in memory, which is released with this."""

    def __init__(self, image: Image, runtime: "Runtime") -> None:
        self.image = image
        found = [runtime.address_of(name) for name in image.imports]
        start = address_space.map_pages(image.size)
        weakref.finalize(self, address_space.unmap_pages, start, image.size).atexit = False
        BYTES[start : start + len(image.code)] = image.code
        for index, address in enumerate(found, (start + image.data_start) >> 3):
            WORDS[index] = address
        address_space.make_executable(start, image.data_start)
        self.addresses = {name: start + offset for name, offset in image.exports.items()}


class Runtime:
    """The shared functions that this process knows. An image of them is loaded when one is first needed."""

    def __init__(self) -> None:
        self.images: dict[str, Image] = {}  # by the name of each function
        self._libraries: dict[Image, Library] = {}

    def add(self, images: Iterable[Image]) -> None:
        for image in images:
            self.images = dict.fromkeys(image.exports, image) | self.images

    def address_of(self, name: str) -> int:
        if not name.startswith(SHARED):
            return symbols.address_of(name)
        image = self.images[name]
        if image not in self._libraries:
            self._libraries[image] = Library(image, self)
        return self._libraries[image].addresses[name]

    def needed_for(self, names: Iterable[str]) -> tuple[Image, ...]:
        """List the images with these functions and with all that they call, each after those that it needs."""
        found: dict[Image, None] = {}

        def visit(wanted: Iterable[str]) -> None:
            for image in filter(None, map(self.images.get, wanted)):
                if image not in found:
                    visit(image.imports)
                    found[image] = None

        visit(names)
        return tuple(found)


RUNTIMES = {False: Runtime(), True: Runtime()}  # under True, drafts
