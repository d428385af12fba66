"""Draws objects that refer to each other as a graph."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.model.view_defaults import style_of
from oomdp_lang.model.view_styles import COLOURS, pale
from oomdp_lang.runtime.state import State
from oomdp_lang.view.canvas import XY, Canvas, ink_on, text_width
from oomdp_lang.view.scene import Scene, Shape, shortened

_WIDTH, _HEIGHT = 464, 400
_MOST_LABELS, _MOST_LINES, _MOST_EDGES = 30, 4, 2000
_EDGE_COLOURS = [COLOURS[name] for name in ("grey", "orange", "purple", "teal", "pink", "brown")]

Edge = tuple[int, int, ir.Attribute]


def is_link(attribute: ir.Attribute) -> bool:
    """A reference, or a relation between two objects."""
    if not attribute.axes:
        return isinstance(attribute.type, types.Ref)
    return attribute.type == types.BOOL and [isinstance(axis.type, types.Ref) for axis in attribute.axes] == [True]


class Network:
    """What can be referred to stands in a ring, or in towers. Any other object stands by what it first refers to."""

    width, height = _WIDTH, _HEIGHT

    def __init__(self, scene: Scene) -> None:
        self.scene, self.model = scene, scene.model
        model, hidden = scene.model, scene.view.hidden
        self.links = [a for a in model.attributes if is_link(a) and a.width and not hidden.issuperset(model.owners(a))]
        targets = {id_ for link in self.links for id_ in self._targets(link)}
        linked = targets.union(*map(model.owners, self.links), *(mark.owners for mark in scene.view.marks))
        self.nodes = [id_ for id_ in model.population.ids.values() if id_ in linked and id_ not in hidden]
        self._anchors = [id_ for id_ in self.nodes if id_ in targets]
        self._tokens = [id_ for id_ in self.nodes if id_ not in targets]
        self._styles = {cls: style_of(cls, model) for cls in set(model.population.classes)}
        self._drawn = frozenset(id_ for mark in scene.view.marks for id_ in mark.owners)
        self.edge_colours = {link: _EDGE_COLOURS[n % len(_EDGE_COLOURS)] for n, link in enumerate(self.links)}
        self._may_stack = len(self.links) == 1 and getattr(self.links[0].type, "optional", False) and not self._tokens

    def paint(self, state: State, shapes: Sequence[Shape]) -> Canvas:
        canvas, styled = Canvas.blank(self.width, self.height), {shape.owner: shape for shape in shapes}
        existing = self.scene.task.layout.existing(state.array)
        present = {id_ for id_ in self.nodes if id_ in styled or (id_ not in self._drawn and existing[id_])}
        edges = [edge for edge in self._edges(state) if present.issuperset(edge[:2])]
        if self._may_stack and (towers := self._towers(edges)):
            places, sizes, kind = *towers, "square"
            canvas.line((8, self.height - 9), (self.width - 8, self.height - 9), 4, COLOURS["black"])
        else:
            places, sizes, kind = *self._ring(edges), ""
            self._paint_edges(edges, places, sizes, canvas)
        tags = []
        for id_ in (id_ for id_ in self.nodes if id_ in present):
            colour, own_kind = self._styles[self.model.population.classes[id_]]
            shape, (x, y), (width, height) = styled.get(id_), places[id_], sizes[id_]
            colour, own_kind = (shape.colour, shape.kind) if shape else (pale(colour), own_kind)
            canvas.shape(kind or own_kind, (x, y), (width, height), colour)
            if len(self.nodes) <= _MOST_LABELS:
                lines = self._lines(state, id_, shape)[:_MOST_LINES]
                room = width * (1 if (kind or own_kind) in ("square", "circle") else 0.75)
                inside = _fitting(lines, room, height)
                for n, line in enumerate(inside):
                    canvas.text(line, (x, y + 13 * (n - (len(inside) - 1) / 2)), ink_on(colour), 11)
                below = [] if kind and inside else lines[len(inside) :]
                tags += [(line, (x, y + (0 if kind else height / 2 + 9) + 14 * n)) for n, line in enumerate(below)]
        tags += [(f"only the first {_MOST_EDGES:,} links are drawn", (0, 10))] * (len(edges) > _MOST_EDGES)
        for line, place in tags:
            canvas.tag(line, place, 11)
        return canvas

    def _lines(self, state: State, id_: int, shape: Shape | None) -> list[str]:
        """The object's name, and then its label or the attributes that nothing else shows."""
        lines = [shape.glyph if shape and shape.glyph else self.model.population.names[id_]]
        if shape and shape.mark.label:
            return [*lines, shape.label]
        texts = {a.name: self.scene.attribute_fact(state, id_, a).text for a in self._details[id_]}
        details = [name if text == "true" else f"{name}={text}" for name, text in texts.items() if text != "false"]
        return [shortened(line, 22) for line in lines + textwrap.wrap(" ".join(details), 22, break_long_words=False)]

    @cached_property
    def _details(self) -> dict[int, list[ir.Attribute]]:
        details = defaultdict[int, list[ir.Attribute]](list)
        for id_, attribute in self.scene.undrawn:
            details[id_] += [] if attribute in self.links else [attribute]
        return details

    def _targets(self, link: ir.Attribute) -> range:
        type_ = link.axes[0].type if link.axes else link.type
        assert isinstance(type_, types.Ref)
        return self.model.population.extents[type_.cls.name]

    def _edges(self, state: State) -> list[Edge]:
        edges: list[Edge] = []
        for link in self.links:
            words, owners = self.scene.task.layout.words(link), self.model.owners(link)
            values = state.extended[words.start : words.stop]
            if link.axes:
                pairs = np.argwhere(values.reshape(len(owners), -1))[: _MOST_EDGES + 1] + (
                    owners[0],
                    self._targets(link)[0],
                )
                edges += [(source, target, link) for source, target in pairs.tolist()]
            else:
                edges += [(*pair, link) for pair in zip(owners, values.tolist(), strict=True) if pair[1] >= 0]
        return edges

    def _towers(self, edges: Sequence[Edge]) -> tuple[dict[int, XY], dict[int, XY]] | None:
        """Each object on top of the one that it refers to, if the references form chains."""
        above, carried = {target: source for source, target, _ in edges}, {source for source, _, _ in edges}
        across, up = (min(80.0, (side - 24) / len(self.nodes)) for side in (self.width, self.height))
        places = {}
        for column, id_ in enumerate(self.nodes):
            x, y = self.width / 2 + across * (column - (len(self.nodes) - 1) / 2), self.height - 11 - up / 2
            while id_ >= 0 and (id_ not in carried or y < self.height - 11 - up):
                places[id_], id_, y = (x, y), above.get(id_, types.NO_OBJECT), y - up
        size = (max(1.0, across - min(6.0, across / 6)), max(1.0, up - min(3.0, up / 8)))
        return (places, dict.fromkeys(places, size)) if len(places) == len(self.nodes) else None

    @cached_property
    def _turns(self) -> dict[int, float]:
        """Where each anchor stands on the ring. Those that a start state links are neighbours."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self._anchors)
        start = self._edges(self.scene.task.reset(seed=0))
        graph.add_edges_from([(a, b) for a, b, _ in start if a in graph and b in graph])
        order = list(networkx.dfs_preorder_nodes(graph))
        return {id_: 2 * math.pi * (n - (len(order) % 2 == 0) / 2) / len(order) for n, id_ in enumerate(order)}

    def _ring(self, edges: Sequence[Edge]) -> tuple[dict[int, XY], dict[int, XY]]:
        radius = self.height / 2 - (82 if self._tokens else 54 if len(self.nodes) <= _MOST_LABELS else 16)
        side = min(60.0, max(3.0, 4 * radius / max(1, len(self._anchors))))

        def place(turn: float, distance: float) -> XY:
            return self.width / 2 + 1.1 * distance * math.sin(turn), self.height / 2 - 6 - distance * math.cos(turn)

        places = {id_: place(turn, radius * (len(self._turns) > 1)) for id_, turn in self._turns.items()}
        hosts = {source: target for source, target, link in edges if link is self._first_links.get(source)}
        guests, seen = Counter(hosts.get(id_) for id_ in self._tokens), Counter[int | None]()
        for id_ in self._tokens:
            host = hosts.get(id_)
            offset = seen[host] - (guests[host] - 1) / 2
            seen[host] += 1
            if host is None:
                places[id_] = self.width / 2 + offset * min(56, 1.2 * radius / guests[host]), self.height / 2 - 6
            else:
                spread = min(0.3, 5 / len(self._turns) / guests[host])
                places[id_] = place(self._turns[host] + offset * spread, radius + 66)
        return places, dict.fromkeys(self._anchors, (side, side)) | dict.fromkeys(self._tokens, (min(side, 30),) * 2)

    @cached_property
    def _first_links(self) -> dict[int, ir.Attribute]:
        return {id_: link for link in reversed(self.links) if not link.axes for id_ in self.model.owners(link)}

    def _paint_edges(self, edges: Sequence[Edge], places: dict[int, XY], sizes: dict[int, XY], canvas: Canvas) -> None:
        present, thickness = set(edges), 2.0 if len(edges) < 100 else 1.0
        for source, target, link in edges[:_MOST_EDGES]:
            (x, y), (to_x, to_y), colour = places[source], places[target], self.edge_colours[link]
            near, far, is_mutual = sizes[source][0] / 2, sizes[target][0] / 2 + 2, (target, source, link) in present
            if source == target:
                canvas.shape("ring", (x + 0.8 * near, y - 0.8 * near), (near, near), colour)
            elif math.hypot(to_x - x, to_y - y) > near + far and not (is_mutual and source > target):
                others = [id_ for id_ in places if id_ not in (source, target)] if len(edges) < 100 else []
                way = _way(complex(x, y), complex(to_x, to_y), [(complex(*places[i]), sizes[i][0] / 2) for i in others])
                way[0], way[-1] = _towards(way[0], way[1], near), _towards(way[-1], way[-2], far)
                for start, end in pairwise(way):
                    has_head = end == way[-1] and not is_mutual
                    canvas.line((start.real, start.imag), (end.real, end.imag), thickness, colour, has_head)


def _fitting(lines: list[str], width: float, height: float) -> list[str]:
    """The first lines, as far as they fit inside a node."""
    return list(takewhile(lambda line: text_width(line, 11) <= width, lines[: max(1, int(height / 24))]))


def _towards(start: complex, end: complex, distance: float) -> complex:
    return start + (end - start) * distance / (abs(end - start) or 1)


def _way(start: complex, end: complex, obstacles: Sequence[tuple[complex, float]]) -> list[complex]:
    """A straight line, or one that bends round the first circle in its way."""
    heading = _towards(0, end - start, 1)
    for centre, radius in obstacles:
        seen = (centre - start) / heading
        if 0 < seen.real < abs(end - start) and abs(seen.imag) < radius + 2:
            return [start, centre + heading * (-1j if seen.imag > 0 else 1j) * 1.6 * radius, end]
    return [start, end]
