"""The store of a task with features. Its choices are numbered by the objects themselves, and its columns by ranks."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.features import feature_blocks
from oomdp_lang.native.intrinsics import array_at, call, load, mix
from oomdp_lang.native.kernel import Closure, Context, helper, method
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.linear.coding import UNSEEN_ROW, Active, new_shape
from oomdp_lang.values.linear.memory import Memory
from oomdp_lang.values.linear.tiles import Tiles
from oomdp_lang.values.options import Options, action_under_map, gather_options, option_column, take_estimate
from oomdp_lang.values.policy import UNKNOWN, Values
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, Twins, action_column, action_map, moves_actions, new_twins
from oomdp_lang.values.weights import ILLEGAL, Weights, frequency_of, new_weights, value_of

_FIRST_ROWS = 2**13
_MOST_ORDERS, _MOST_KEPT_COLUMNS = 2**10, 2**20


class _RecentStates(NamedTuple):
    """The latest states, in a ring."""

    latest: np.ndarray
    counts: np.ndarray
    rows: np.ndarray
    strengths: np.ndarray
    gains: np.ndarray
    columns: np.ndarray
    offsets: np.ndarray
    option_actions: np.ndarray


class _Orders(NamedTuple):
    """The columns under some orders of the objects, each in the slot of its hash. Few choices get no slots."""

    keys: np.ndarray
    """For each object its rank and its first twin, in one word that is never 0."""
    columns: np.ndarray


class Linear(NamedTuple):
    """A `Store` in which a state's handle is its place among the recent states."""

    weights: Weights
    options: Options
    mask: np.ndarray
    recent: _RecentStates
    orders: _Orders
    active: Active
    coders: np.ndarray
    """The function and context of each subset's `code(context, _, adds, _)`."""
    adds: int
    most_new: int
    actions: ActionMap
    twins: Twins
    renames: bool
    legal: int
    measure: int
    context: np.ndarray

    @method
    def has_room(self) -> bool:
        return self.active.counts[1] + self.active.counts[2] + self.most_new <= len(self.weights.values)

    @method
    def observe(self, state: np.ndarray) -> int:
        recent, active = self.recent, self.active
        result = call(self.legal, self.context, state, 0, self.mask)
        result = result if result < 0 else call(self.measure, self.context, state, 0, active.vector)
        if result < 0:
            return result - 1
        active.counts[0], known_rows = 0, active.counts[1]
        for subset in range(len(self.coders)):
            call(self.coders[subset, 0], self.coders[subset, 1], 0, self.adds, 0)
        handle = recent.latest[0] = recent.latest[0] + 1 if recent.latest[0] + 1 < len(recent.counts) else 0
        recent.counts[handle], squares = active.counts[0], 0.0
        for feature in range(active.counts[0]):
            place = np.uint64(handle), np.uint64(feature)
            recent.rows[place], recent.strengths[place] = active.rows[feature], active.strengths[feature]
            squares += active.strengths[feature] ** 2
            if self.renames:
                _find_columns(self, handle, feature)
        recent.gains[handle] = 1 / squares
        for action in range(len(self.mask)):
            recent.offsets[handle, action] = 0.0 if self.mask[action] else ILLEGAL
        for option in range(len(self.options.objects)):
            for position in range(len(self.options.object_map)):
                self.options.object_map[position] = self.options.objects[option, position]
            recent.option_actions[handle, option] = action_under_map(self.options, option, state, self.mask)
            recent.offsets[handle, len(self.mask) + option] = (
                ILLEGAL if recent.option_actions[handle, option] == NO_ACTION else 0.0
            )
        for action in range(len(self.options.estimates)):
            estimate = take_estimate(self.options.estimates, action, self.weights.values[UNSEEN_ROW, action])
            for feature in range(active.counts[0]):
                if active.rows[feature] >= known_rows:
                    self.weights.values[active.rows[feature], self.column(handle, feature, action)] = estimate
        return handle

    @method
    def choice_of(self, action: int) -> int:
        return action

    @method
    def feature_count(self, handle: int) -> int:
        return self.recent.counts[np.uint64(handle)]

    @method
    def feature(self, handle: int, number: int) -> tuple[int, float]:
        place = np.uint64(handle), np.uint64(number)
        return self.recent.rows[place], self.recent.strengths[place]

    @method
    def column(self, handle: int, number: int, choice: int) -> int:
        """Where a choice's weight lies in an active feature's row."""
        return self.recent.columns[handle, number, choice] if self.renames else choice

    @method
    def place(self, handle: int, number: int, choice: int) -> tuple[np.uint64, np.uint64]:
        return np.uint64(self.feature(handle, number)[0]), np.uint64(self.column(handle, number, choice))

    @method
    def slot_count(self, handle: int, count: int) -> int:
        return count

    @method
    def choice_at(self, handle: int, slot: int) -> int:
        return slot

    @method
    def value_at(self, handle: int, slot: int) -> float:
        return value_of(self, handle, slot)

    @method
    def offset(self, handle: int, choice: int) -> float:
        return self.recent.offsets[np.uint64(handle), np.uint64(choice)]

    @method
    def gain(self, handle: int) -> float:
        return self.recent.gains[np.uint64(handle)]

    @method
    def overlap(self, handle: int, other: int) -> bool:
        return True

    @method
    def option_action(self, handle: int, option: int) -> int:
        return self.recent.option_actions[handle, option]

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return value_of(self, handle, choice)

    @method
    def ground(self, action: int) -> int:
        return action

    @method
    def hold(self) -> None:
        pass

    @method
    def carried(self, option: int, handle: int) -> int:
        return option


@helper
def _find_columns(store: Linear, handle: int, feature: int) -> None:
    active, options, orders, own = store.active, store.options, store.orders, store.recent.columns[handle, feature]
    twins = Twins(active.ranks[feature], active.first_twins[feature], store.twins.next_rank, store.twins.settled)
    columns, is_known = own, False
    if len(orders.keys):
        slot, is_known = _claim_slot(orders, twins)
        columns = orders.columns[slot]
    if not is_known:
        for action in range(len(store.mask)):
            columns[action] = action_column(store.actions, action, twins)
        for option in range(len(options.objects)):
            columns[len(store.mask) + option] = len(store.mask) + option_column(
                options, option, options.objects[option], twins
            )
    for choice in range(orders.columns.shape[1] if len(orders.keys) else 0):
        own[choice] = columns[choice]


@helper
def _claim_slot(orders: _Orders, twins: Twins) -> tuple[int, bool]:
    """The slot of an order, and whether it had that order already."""
    hashed, is_known = 0, True
    for id_ in range(len(twins.rank)):
        hashed = mix(hashed + _order_word(twins, id_))
    slot = hashed & (len(orders.keys) - 1)
    for id_ in range(len(twins.rank)):
        is_known &= orders.keys[slot, id_] == _order_word(twins, id_)
        orders.keys[slot, id_] = _order_word(twins, id_)
    return slot, is_known


@helper
def _order_word(twins: Twins, id_: int) -> int:
    return (twins.rank[id_] << 32) + twins.first_twin[id_] + 1


def _subsets(task: Task) -> list[Tiles | Memory]:
    described = feature_blocks(task.model)
    subsets: list[Tiles | Memory] = []
    for subset, blocks in described:
        shape = new_shape(blocks, subset.size / sum(other.size for other, _ in described), task.model)
        is_memory, is_smooth = subset.kind == "memory" and blocks, subset.kind == "smooth_tiles"
        subsets.append(
            Memory(shape, subset.size, subset.limit) if is_memory else Tiles(blocks, shape, subset.size, is_smooth)
        )
    return subsets


def _new_linear(
    task: Task, subsets: list[Tiles | Memory], weights: Weights, options: Options, context: np.ndarray, ring: int
) -> Linear:
    """A store without its coders."""
    model, most, columns = task.model, sum(subset.most_active for subset in subsets), weights.values.shape[1]
    moving = {id_ for cell in model.cells if cell[1:] for id_ in cell}
    task.action_space.expect_one_numbering("learning with features")
    renames = moves_actions(model, moving) or any(
        moving & set(column) and len(set(column) - {-1}) > 1 for column in options.objects.T.tolist()
    )
    objects = len(model.population.names) * renames
    size = max((blocks[-1].end for _, blocks in feature_blocks(model) if blocks), default=0)
    active = Active(
        np.zeros(size),
        np.array([0, UNSEEN_ROW + 1, 0]),
        np.zeros(most, np.int64),
        np.zeros(most),
        np.zeros((most, objects), np.int64),
        np.zeros((most, objects), np.int64),
    )
    recent = _RecentStates(
        np.zeros(1, np.int64),
        np.zeros(ring, np.int64),
        np.zeros((ring, most), np.int64),
        np.zeros((ring, most)),
        np.zeros(ring),
        np.zeros((ring * renames, most, columns), np.int32),
        np.zeros((ring, columns)),
        np.zeros((ring, len(options.objects)), np.int64),
    )
    slots = min(_MOST_ORDERS, 1 << (_MOST_KEPT_COLUMNS // max(1, columns)).bit_length()) * (0 < 4 * objects < columns)
    identity = np.arange(len(model.population.names))
    return Linear(
        weights,
        options,
        np.zeros(task.action_count, np.bool_),
        recent,
        _Orders(np.zeros((slots, objects), np.int64), np.zeros((slots, columns), np.int32)),
        active,
        np.zeros((len(subsets), 2), np.int64),
        1,
        sum(subset.most_new for subset in subsets),
        action_map(model, model),
        new_twins(identity, identity, model),
        renames,
        task.simulator.address("legal"),
        task.simulator.address("features"),
        context,
    )


def _connect(store: Linear, subsets: list[Tiles | Memory], generator: np.ndarray) -> list[Closure]:
    capacity = len(store.weights.values) * store.adds
    coders = [subset.coder(store.active, capacity, store.weights, generator) for subset in subsets]
    store.coders[:] = [(coder.function, coder.context) for coder in coders]
    return coders


class LinearStore:
    """A store that a learner fills. It remembers as many of the latest states as the ring holds."""

    def __init__(
        self, task: Task, options: Options, context: np.ndarray, initial: float, ring: int, generator: np.ndarray
    ) -> None:
        self._task, self._generator, self._subsets = task, generator, _subsets(task)
        columns = max(1, task.action_count + len(options.objects))
        weights = new_weights(_FIRST_ROWS + 2 * sum(subset.most_new for subset in self._subsets), columns)
        weights.values[:] = initial
        self.native = _new_linear(task, self._subsets, weights, options, context, ring)
        self._coders = _connect(self.native, self._subsets, generator)

    def grow(self) -> None:
        weights, used = self.native.weights, self.row_count
        self.native.active.counts[2] = 0
        if 2 * (used + self.native.most_new) > len(weights.values):
            weights = new_weights(
                2 * len(weights.values), weights.values.shape[1], weights, used, len(self.native.active.vector)
            )
            weights.values[used:] = weights.values[UNSEEN_ROW]
        self.native = self.native._replace(weights=weights)
        self._coders = _connect(self.native, self._subsets, self._generator)

    @property
    def row_count(self) -> int:
        """The rows of weights in use."""
        return int(self.native.active.counts[1])

    def frequencies_after(self, episode: int) -> np.ndarray:
        weights, used = self.native.weights, self.row_count
        return weights.frequencies[:used][weights.stamps[:used].max(axis=1, initial=0) > episode]

    def frozen(self) -> "LinearValues":
        weights, used = self.native.weights, self.row_count
        q = weights.values[:used, : self._task.action_count].copy()
        return LinearValues(q, weights.frequencies[:used].copy(), [subset.arrays() for subset in self._subsets])


class LinearValues(Values):
    """The weights of each feature, and the arrays from which each subset finds its features again."""

    kind = "features"

    def __init__(self, q: np.ndarray, frequencies: np.ndarray, subsets: list[dict[str, np.ndarray]]) -> None:
        self.q, self.frequencies, self.subsets = q, frequencies, subsets

    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.q[rows]

    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        subsets = _subsets(task)
        for subset, arrays in zip(subsets, self.subsets, strict=True):
            subset.restore(arrays)
        weights = new_weights(0, 0)._replace(values=self.q, frequencies=self.frequencies)
        store = _new_linear(task, subsets, weights, gather_options([]), task.simulator.new_context(), 1)._replace(
            adds=0
        )
        coders = _connect(store, subsets, np.zeros(1, np.int64))
        return Closure(
            _write_q, _QFunction(store, np.zeros(task.layout.size, np.int64), np.zeros(task.action_count + 1)), coders
        )


class _QFunction(NamedTuple):
    store: Linear
    state: np.ndarray
    q_values: np.ndarray


def _write_q(context: Context, state: int, _: int, output: int) -> int:
    q_function = load(context)
    store, q_values = q_function.store, array_at(output, q_function.q_values)
    handle = store.observe(array_at(state, q_function.state))
    if handle < 0:
        return UNKNOWN
    for action in range(len(store.mask)):
        q_values[action] = value_of(store, handle, action)
    q_values[-1] = frequency_of(store, handle)
    return 0 if q_values[-1] > 0 else UNKNOWN
