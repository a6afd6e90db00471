"""Numbers the exits of a program, and makes their recipes from its checkpoints."""

from collections.abc import Sequence
from typing import Any

from pijit.cpython.frames import KEEP
from pijit.graph import ops
from pijit.graph.nodes import Leave, Program, Return, Snapshot, Value, ValueNode, Virtual
from pijit.guard.holding import hold
from pijit.runtime.recipes import Exit, FrameRecipe, Recipe


class Exits:
    def __init__(self, program: Program) -> None:
        root = program.units[0]
        self.all: list[Exit] = []
        self.entry = root.blocks[0].nodes[0]
        indexes = (slot.position for slot in program.slots if slot.form != "empty")
        self._homes = {
            param: index
            for param, index in zip(root.params, indexes, strict=True)
            if param not in root.taken and param.kind.holds_object
        }
        self._order = {
            node: n
            for n, node in enumerate(n for unit in program.units for b in unit.blocks for n in (*b.params, *b.nodes))
        }
        self._recipes: dict[ValueNode, tuple[list[ValueNode], Recipe]] = {}
        self._numbers: dict[ValueNode | Leave | Return, int] = {}
        self._failures: dict[ValueNode, ValueNode] = {}

    def failure_after(self, checkpoint: ValueNode) -> ValueNode:
        """Give a node that stands for whatever raises between this checkpoint and the next."""
        failure = self._failures.setdefault(checkpoint, ValueNode(ops.CALL_READ))
        failure.checkpoint, failure.place = checkpoint, checkpoint.place
        return failure

    def number(self, source: ValueNode | Leave | Return) -> int:
        """Give the exit's number, which it keeps if the program is written twice."""
        if source not in self._numbers:
            self._numbers[source] = self.add(source)
        return self._numbers[source]

    def add(self, source: ValueNode | Leave | Return) -> int:
        assert source.checkpoint is not None
        recipe = None if source.checkpoint is self.entry else self._describe(source.checkpoint)[1]
        if isinstance(source, Leave):
            self.all.append(
                Exit(recipe, source.place, fallback=source.reason, planned=source.planned, is_untried=source.is_untried)
            )
        else:
            is_lone = isinstance(source, ValueNode) and source.op.is_kernel and getattr(source.attr, "is_lone", False)
            self.all.append(Exit(recipe, source.place, source.op, hoisted=source.hoisted, is_lone=is_lone))
        return len(self.all) - 1

    def add_release(self, checkpoint: ValueNode) -> int:
        """Add the exit on which an object's finaliser is run."""
        self.all.append(Exit(self._describe(checkpoint)[1], checkpoint.place, checkpoint.op))
        return len(self.all) - 1

    def home_of(self, node: ValueNode) -> int | None:
        """The slot of the region's own frame in which a parameter stays."""
        return self._homes.get(node)

    def delivered(self, checkpoint: ValueNode) -> list[ValueNode]:
        """Give the values that an exit delivers, oldest first, so that neighbouring exits start alike."""
        return [] if checkpoint is self.entry else self._describe(checkpoint)[0]

    def _describe(self, checkpoint: ValueNode) -> tuple[list[ValueNode], Recipe]:
        if checkpoint not in self._recipes:
            self._recipes[checkpoint] = self._make(checkpoint.attr)
        return self._recipes[checkpoint]

    def _make(self, snapshot: Snapshot) -> tuple[list[ValueNode], Recipe]:
        keep = object()

        def resolved(values: Sequence[Value], in_root: bool = False) -> list[Any]:
            found = [snapshot.aliases.get(value, value) for value in values]
            return [keep if in_root and self._homes.get(value) == n else value for n, value in enumerate(found)]  # type: ignore[arg-type]

        rows = [resolved(frame.slots, depth == 0) for depth, frame in enumerate(snapshot.frames)]
        links = [frame.link for frame in snapshot.frames] + [snapshot.link]
        extras = [resolved(link.extras if link else ()) for link in links]
        fields = [resolved(shape.fields) for shape in snapshot.shapes.values()]
        objects = [frame.object for frame in snapshot.frames if not frame.object.is_const]
        mentioned = {
            value: None
            for row in (*rows, *extras, *fields, objects)
            for value in row
            if value is not keep and type(value) is not Virtual
        }
        nodes = sorted((node for node in mentioned if not node.is_const), key=self._order.__getitem__)
        constants = [node for node in mentioned if node.is_const]
        position = {value: n for n, value in enumerate((*nodes, keep, *constants, *snapshot.shapes))}

        def at(values: list[Any]) -> Any:
            return tuple(map(position.__getitem__, values))

        *frame_links, last = (link and link._replace(extras=at(row)) for link, row in zip(links, extras, strict=True))
        frames = [
            FrameRecipe(frame.listing, frame.scope, frame.pc, at(row), link, frame.hidden, position.get(frame.object))
            for frame, row, link in zip(snapshot.frames, rows, frame_links, strict=True)
        ]
        shapes = [
            (shape.form, shape.detail, at(row)) for shape, row in zip(snapshot.shapes.values(), fields, strict=True)
        ]
        held = [hold(KEEP), *(hold(node.attr) for node in constants)]
        return nodes, Recipe(len(nodes), held, shapes, frames, last)
