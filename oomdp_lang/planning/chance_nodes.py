"""Turns a step's independent factors into chance nodes that each draw one of them, so that no product is listed.

A node stands for a state in which some factors are still open. Nodes are shared between all choices and under the
renaming of objects that nothing refers to, by a 128-bit hash. Backing up through them is variable elimination, as in
SPUDD (Hoey et al., 1999). A leaf has no open factor, and leads to its state.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.factors import AVERAGED, RESOLVE, RESOLVE_CONTEXT, ROUNDINGS, TABLE, TABLE_END, TAG, USED
from oomdp_lang.native import abi
from oomdp_lang.native.index import MISSING, Index, enter, find, index_of
from oomdp_lang.native.intrinsics import as_real, as_word, call, load, mix
from oomdp_lang.native.kernel import Closure, Context, helper
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.outcomes import Lister, new_lister
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.tabular.rows import lengthened

_NOTHING, _NEEDS_NODES, _NEEDS_ENTRIES, _HAS_LEAVES, _HOPELESS = range(5)
_CURSOR = np.dtype([(name, "i8") for name in ("need", "leaves", "roundings")] + [("ways", "f8"), ("most_ways", "f8")])
_LEAF_WORDS, _NODE_BYTES = 2**13, 64
_SALTS = (0x2545F4914F6CDD1D, 0x1E3779B97F4A7C15)


class _Nodes(NamedTuple):
    """A node comes after all that it leads to."""

    hashes: Index
    means: np.ndarray
    """For each, the mean reward on arrival, and the mean size of its terms unless they are all equal."""
    entry_starts: np.ndarray
    targets: np.ndarray
    """Nodes as `~number`. A leaf's is its state."""
    probabilities: np.ndarray


class _Leaves(NamedTuple):
    """Those whose states the search has yet to number."""

    entries: np.ndarray
    keys: np.ndarray
    status: np.ndarray
    arrive: int
    context: np.ndarray
    keyer: Keyer


class _Hashes(NamedTuple):
    """The hash of a node is a sum over groups of words, each a sum over its words and open factors.

    An object that can be renamed is a group, and group 0 has all else.
    """

    groups: np.ndarray
    labels: np.ndarray
    """What a word is hashed with: its offset in the first object of its cell."""
    sums: np.ndarray
    total: np.ndarray
    of_rows: np.ndarray
    """For each row of a factor, by its position in the table."""


class _Resolver(NamedTuple):
    cursor: np.ndarray
    nodes: _Nodes
    leaves: _Leaves
    hashes: _Hashes
    state: np.ndarray
    table: np.ndarray
    """The context of the step."""
    levels: np.ndarray
    """For each open factor: its position in the table, its group, its two words of hash, the position of the row being
    drawn, and the two words each of its group's sum and of the total while it is open."""
    children: np.ndarray
    """The node of each row, by its position in the table."""


class ChanceNodes:
    def __init__(self, task: Task, optimises: bool) -> None:
        compiled, self._task = task.factors, task
        self.step, arrive = compiled.address("step", optimises), compiled.address("arrive", optimises)
        self.lister: Lister = new_lister(compiled, task.keys, keyer=task.keys.new_keyer(optimises))
        words = task.keys.plan.words
        room = max(1, _LEAF_WORDS // words)
        leaves = np.empty(room, np.int64), np.empty((room, words), np.int64), np.empty(room, np.int8)
        self._use(
            _Resolver(
                np.zeros(1, _CURSOR),
                _Nodes(
                    index_of(np.zeros((0, 2), np.int64), 1),
                    np.zeros((1, 2)),
                    np.zeros(2, np.int32),
                    np.zeros(0, np.int32),
                    np.zeros(0),
                ),
                _Leaves(*leaves, arrive, compiled.new_context(), self.lister.keyer),
                _hashes_of(task),
                self.lister.state,
                self.lister.context,
                np.empty((TABLE_END // 4, 9), np.int64),
                np.empty(TABLE_END, np.int32),
            )
        )

        self._resolver.cursor["most_ways"] = max(limits.PATHS, limits.TABLE_BYTES // _NODE_BYTES)

    def __len__(self) -> int:
        return int(self._resolver.nodes.hashes.size[0])

    def optimise(self) -> None:
        """Goes on with optimised code."""
        compiled, keyer = self._task.factors, self._task.keys.new_keyer()
        self.step, self.lister = compiled.address("step"), self.lister._replace(keyer=keyer)
        leaves = self._resolver.leaves._replace(arrive=compiled.address("arrive"), keyer=keyer)
        self._use(self._resolver._replace(leaves=leaves))

    def _use(self, resolver: _Resolver) -> None:
        self._resolver, self._closure = resolver, Closure(_resolve, resolver)
        self.lister.context[[RESOLVE, RESOLVE_CONTEXT]] = self._closure.function, self._closure.context

    @property
    def has_paused(self) -> bool:
        """Whether the last step stopped only for room, or to have its leaves numbered."""
        return self._resolver.cursor[0]["need"] != _NOTHING

    @property
    def hopeless_ways(self) -> float:
        """The leaves of the last step, if they alone pass the limit on memory; else 0."""
        cursor = self._resolver.cursor[0]
        return float(cursor["ways"]) if cursor["need"] == _HOPELESS else 0.0

    @property
    def leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys and the status of those that wait for their numbers."""
        leaves, count = self._resolver.leaves, self._resolver.cursor[0]["leaves"]
        return leaves.keys[:count], leaves.status[:count]

    def resume(self, numbers: np.ndarray) -> bool:
        """Takes the numbers of the leaves' states, and makes room. False if that would pass the limit."""
        cursor, nodes, count = self._resolver.cursor[0], self._resolver.nodes, len(self)
        nodes.targets[self._resolver.leaves.entries[: len(numbers)]] = numbers
        need, cursor["need"], cursor["leaves"] = cursor["need"], _NOTHING, 0
        if need == _HAS_LEAVES:
            return True
        size = max(2**18, 2 * len(nodes.means if need == _NEEDS_NODES else nodes.targets))
        if size * (_NODE_BYTES if need == _NEEDS_NODES else 12) > limits.TABLE_BYTES:
            return False
        if need == _NEEDS_NODES:
            index, means = index_of(nodes.hashes.keys[:count], size), lengthened(nodes.means, size)
            nodes = nodes._replace(hashes=index, means=means, entry_starts=lengthened(nodes.entry_starts, size + 1))
        else:
            nodes = nodes._replace(
                targets=lengthened(nodes.targets, size), probabilities=lengthened(nodes.probabilities, size)
            )
        self._use(self._resolver._replace(nodes=nodes))
        return True

    def added_to(self, mdp: SparseMdp) -> SparseMdp:
        """The MDP whose targets may be nodes as `~number`, with the nodes after its states."""
        nodes, cursor = self._resolver.nodes, self._resolver.cursor[0]
        size = nodes.entry_starts[len(self)]
        targets = np.concatenate([mdp.targets, nodes.targets[:size]])
        np.subtract(mdp.state_count - 1, targets, out=targets, where=targets < 0)
        return mdp._replace(
            entry_starts=np.append(mdp.entry_starts, nodes.entry_starts[1 : len(self) + 1] + mdp.entry_starts[-1]),
            targets=targets,
            probabilities=np.concatenate([np.asarray(mdp.probabilities), nodes.probabilities[:size]]),
            rounding=max(mdp.rounding, 2 * ROUNDOFF * float(cursor["roundings"])),
        )


def _hashes_of(task: Task) -> _Hashes:
    layout, model = task.layout, task.model
    groups, labels = np.zeros(layout.size, np.int64), np.arange(layout.size)
    for cell in () if layout.shared else task.keys.plan.sorted_cells:
        for attribute in model.attributes_of(cell[0]):
            firsts = layout.words(attribute).start + (np.array(cell) - model.owners(attribute).start) * attribute.width
            offsets = firsts[:, None] + np.arange(attribute.width)
            groups[offsets], labels[offsets] = np.array(cell)[:, None] + 1, offsets[0]
    sums = np.zeros((len(model.population.names) + 1, 2), np.int64)
    return _Hashes(groups, labels, sums, np.zeros(2, np.int64), np.empty((TABLE_END, 2), np.int64))


def _resolve(context: Context, _: int, __: int, ___: int) -> int:
    """Leaves the node of the step's finished state in its context, and adds the mean reward on arrival."""
    resolver = load(context)
    cursor, table, means = resolver.cursor[0], resolver.table, resolver.nodes.means
    depth, is_symmetric = _open_factors(resolver)
    _hash_root(resolver, depth, is_symmetric)
    cursor.ways = _least_leaves(resolver, depth)
    if cursor.ways > cursor.most_ways:
        cursor.need = _HOPELESS
        return abi.NEEDS_ROOM
    node = _build(resolver, depth)
    if cursor.leaves and not cursor.need:
        cursor.need = _HAS_LEAVES
    if node == MISSING or cursor.need:
        return abi.NEEDS_ROOM
    cursor.roundings, earned = max(cursor.roundings, table[ROUNDINGS]), as_real(table[abi.REWARD])
    size = as_real(table[AVERAGED]) + means[node, 1]
    if not abs(earned) + abs(means[node, 0]) + size < np.inf:
        return abi.NEEDS_ROOM
    table[abi.REWARD], table[abi.NODE] = as_word(earned + means[node, 0]), node
    # A mean has passed through all factors, each with its roundings. The lister allows for four.
    table[abi.AVERAGED] = as_word(size * (depth + 1) * (table[ROUNDINGS] + 1) / 4 + (abs(earned) if size else 0.0))
    return abi.FACTORED


@helper
def _is_open(resolver: _Resolver, factor: int, column: int) -> bool:
    return resolver.table[factor + 2 + column] >= 0


@helper
def _open_factors(resolver: _Resolver) -> tuple[int, bool]:
    """Lists the factors that still have a tag in the state. Says how many, and whether each keeps to one group."""
    table, groups, depth, factor, is_symmetric = resolver.table, resolver.hashes.groups, 0, TABLE, True
    while factor < table[USED]:
        group = -1
        for place in range(factor + 2, factor + 2 + table[factor + 1]):
            if resolver.state[table[place]] != TAG + factor:
                table[place] = -1
            else:
                is_symmetric &= group < 0 or group == groups[table[place]]
                group = groups[table[place]]
        if group >= 0:
            resolver.levels[depth, 0], resolver.levels[depth, 1], depth = factor, group, depth + 1
        factor = _row(table, factor, table[factor])
    return depth, is_symmetric


@helper
def _least_leaves(resolver: _Resolver, depth: int) -> float:
    """The rows of a factor lead to different leaves, unless objects are renamed or a place was overwritten."""
    ways = 1.0
    for level in range(depth):
        factor, is_whole = resolver.levels[level, 0], resolver.levels[level, 1] == 0
        for column in range(resolver.table[factor + 1]):
            is_whole &= _is_open(resolver, factor, column) or not _varies(resolver.table, factor, column)
        ways *= resolver.table[factor] if is_whole else 1
    return min(ways, 1e300)


@helper
def _varies(table: np.ndarray, factor: int, column: int) -> bool:
    for row in range(1, table[factor]):
        if table[_row(table, factor, row) + 1 + column] != table[_row(table, factor, 0) + 1 + column]:
            return True
    return False


@helper
def _row(table: np.ndarray, factor: int, row: int) -> int:
    return factor + 2 + table[factor + 1] + row * (table[factor + 1] + 1)


@helper
def _word_hash(resolver: _Resolver, offset: int, value: int, half: int, is_symmetric: bool) -> int:
    label = resolver.hashes.labels[offset] if is_symmetric else ~offset
    return mix(mix(value + _SALTS[half]) + label * _SALTS[half])


@helper
def _row_hash(resolver: _Resolver, factor: int, row: int, half: int, is_symmetric: bool) -> int:
    table, total = resolver.table, 0
    for column in range(table[factor + 1]):
        if _is_open(resolver, factor, column):
            value = table[_row(table, factor, row) + 1 + column]
            total += _word_hash(resolver, table[factor + 2 + column], value, half, is_symmetric)
    return total


@helper
def _hash_root(resolver: _Resolver, depth: int, is_symmetric: bool) -> None:
    hashes, table, state, levels = resolver.hashes, resolver.table, resolver.state, resolver.levels
    for half in range(2):
        for group in range(len(hashes.sums)):
            hashes.sums[group, half] = 0
        for offset in range(len(state)):
            value = _word_hash(resolver, offset, state[offset], half, is_symmetric)
            hashes.sums[hashes.groups[offset] * is_symmetric, half] += value
        for level in range(depth):
            factor, own, tags = levels[level, 0], 0, 0
            for row in range(table[factor]):
                place = _row(table, factor, row)
                hashes.of_rows[place, half] = _row_hash(resolver, factor, row, half, is_symmetric)
                own = mix(mix(own + table[place]) + hashes.of_rows[place, half])
            for offset in table[factor + 2 : factor + 2 + table[factor + 1]]:
                tags += _word_hash(resolver, offset, state[offset], half, is_symmetric) if offset >= 0 else 0
            levels[level, 1], levels[level, 2 + half] = levels[level, 1] * is_symmetric, own
            hashes.sums[levels[level, 1], half] += own - tags
        hashes.total[half] = 0
        for group in range(len(hashes.sums)):
            hashes.total[half] += mix(hashes.sums[group, half])


@helper
def _draw(hashes: _Hashes, level: np.ndarray) -> None:
    """Changes the hash from that with a factor open to that with its current row."""
    group, row = np.uint32(level[1]), np.uint32(level[4])
    for half in range(2):
        before, total = hashes.sums[group, half], hashes.total[half]
        after = before + hashes.of_rows[row, half] - level[2 + half]
        level[5 + half], level[7 + half] = before, total
        hashes.sums[group, half], hashes.total[half] = after, total - mix(before) + mix(after)


@helper
def _reopen(hashes: _Hashes, level: np.ndarray) -> None:
    for half in range(2):
        hashes.sums[np.uint32(level[1]), half], hashes.total[half] = level[5 + half], level[7 + half]


@helper
def _build(resolver: _Resolver, depth: int) -> int:
    """Adds the nodes that are missing, depth first. It gives the root, or MISSING where it had to stop."""
    table, levels, level = resolver.table, resolver.levels, 0
    while True:
        node = int(find(resolver.nodes.hashes, resolver.hashes.total))
        if node == MISSING and level < depth:
            levels[level, 4] = _row(table, levels[level, 0], 0)
        else:
            node = _add_leaf(resolver, depth) if node == MISSING else node
            while True:
                if node == MISSING or not level:
                    return node
                level -= 1
                own = levels[np.uint32(level)]
                factor, resolver.children[np.uint32(own[4])] = own[0], node
                _reopen(resolver.hashes, own)
                own[4] += table[factor + 1] + 1
                if own[4] < _row(table, factor, table[factor]):
                    break
                node = _add_node(resolver, factor)
        _draw(resolver.hashes, levels[np.uint32(level)])
        level += 1


@helper
def _new_node(resolver: _Resolver, entries: int) -> int:
    nodes, node = resolver.nodes, resolver.nodes.hashes.size[0]
    if node == len(nodes.means) or nodes.entry_starts[node] + entries > len(nodes.targets):
        resolver.cursor[0].need = _NEEDS_NODES if node == len(nodes.means) else _NEEDS_ENTRIES
        return MISSING
    nodes.entry_starts[node + 1] = nodes.entry_starts[node] + entries
    return int(enter(nodes.hashes, resolver.hashes.total))


@helper
def _add_node(resolver: _Resolver, factor: int) -> int:
    nodes, table, node = resolver.nodes, resolver.table, _new_node(resolver, resolver.table[factor])
    if node != MISSING:
        first, mean, size, differs = nodes.means[resolver.children[_row(table, factor, 0)], 0], 0.0, 0.0, False
        for row in range(table[factor]):
            chance, child = as_real(table[_row(table, factor, row)]), resolver.children[_row(table, factor, row)]
            nodes.targets[nodes.entry_starts[node] + row], nodes.probabilities[nodes.entry_starts[node] + row] = (
                ~child,
                chance,
            )
            mean += chance * nodes.means[child, 0]
            size += chance * max(abs(nodes.means[child, 0]), nodes.means[child, 1])
            differs |= (nodes.means[child, 0] != first) | (nodes.means[child, 1] != 0)
        nodes.means[node, 0], nodes.means[node, 1] = (mean, size) if differs else (first, 0.0)
    return node


@helper
def _add_leaf(resolver: _Resolver, depth: int) -> int:
    cursor, leaves, table, state = resolver.cursor[0], resolver.leaves, resolver.table, resolver.state
    if cursor.leaves == len(leaves.status):
        return MISSING
    for level in range(depth):
        factor = resolver.levels[level, 0]
        for column in range(table[factor + 1]):
            if _is_open(resolver, factor, column):
                state[table[factor + 2 + column]] = table[resolver.levels[level, 4] + 1 + column]
    status = call(leaves.arrive, leaves.context, state, 0, 0)
    node = MISSING if status < 0 else _new_node(resolver, 1)
    if node != MISSING:
        entry = resolver.nodes.entry_starts[node]
        resolver.nodes.probabilities[entry], resolver.nodes.means[node, 0] = 1.0, as_real(leaves.context[abi.REWARD])
        call(leaves.keyer.function, leaves.keyer.context, state, 0, leaves.keys[cursor.leaves])
        leaves.entries[cursor.leaves], leaves.status[cursor.leaves] = entry, status
        cursor.leaves += 1
    return node
