"""What is kept of a region's graph for reports, once the graph itself is dropped."""

from __future__ import annotations

import zlib

from pijit.platform.light_typing import TYPE_CHECKING

if TYPE_CHECKING:  # reports use this module even where nothing can be armed
    from pijit.cpython.listing import Listing
    from pijit.graph.nodes import Program


class Stages:
    """The graph and the generated code of one region, as compressed text."""

    keep_all = False  # set by whoever is going to write a page; otherwise the hook does not spend the time

    def __init__(self) -> None:
        self._texts: dict[str, list[bytes]] = {}

    def add(self, stage: str, text: str) -> None:
        self._texts.setdefault(stage, []).append(zlib.compress(text.encode(errors="backslashreplace"), 1))

    def texts(self) -> dict[str, str]:
        return {stage: b"\n\n".join(map(zlib.decompress, parts)).decode() for stage, parts in self._texts.items()}


class Summary:
    """What a region stands for."""

    def __init__(self, program: Program, listing: Listing, stages: Stages) -> None:
        self.stages = stages
        self.walked: set[tuple[Listing, int]] = program.walked  # listing and position of each instruction
        self.general_forms = program.general_forms
        root = program.units[0]
        positions = (slot.position for slot in program.slots if slot.form != "empty")
        names = {param: listing.names[at] for param, at in zip(root.params, positions) if at < len(listing.names)}
        self.type_guards = [
            f"{names[node.args[0]]} is {node.attr}"
            for node in root.nodes()
            if node.op.name == "kind.guard" and node.args[0] in names
        ]
