"""A small multilayer perceptron with rectified units. Kernels run it on sparse inputs, and NumPy trains it by Adam."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from oomdp_lang.native.declarations import intrinsic
from oomdp_lang.native.kernel import helper

WIDTH = 64
_DECAYS, _SMALL, _CENTRING = (0.9, 0.99), 1e-8, 0.02
_TINY = 1e-20
"""It keeps running means of zeros from becoming denormal, which is very slow."""


class Network(NamedTuple):
    """Each layer's last row is its bias. The outputs are padded to a multiple of the width."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray
    units: np.ndarray
    """The numbers of a hidden layer's units, and of its bias."""
    hidden: np.ndarray
    outputs: np.ndarray


@intrinsic
def _sum_rows(types: Any, weights: Any, column: Any, rows: Any, factors: Any, count: Any, floor: Any, out: Any) -> Any:
    """out[:WIDTH] = max(floor, Σ factors[i] weights[rows[i], column:][:WIDTH]), in registers."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        from numba.core import cgutils

        weights, rows, factors, out = (
            target.make_array(signature.args[place])(target, builder, values[place]) for place in (0, 2, 3, 6)
        )
        vector = ir.VectorType(ir.FloatType(), WIDTH)

        def repeated(scalar: ir.Value) -> ir.Value:
            first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

        total, length = cgutils.alloca_once_value(builder, vector(None)), builder.extract_value(weights.shape, 1)
        with cgutils.for_range(builder, values[4]) as loop:
            number, factor = (builder.load(builder.gep(each.data, [loop.index])) for each in (rows, factors))
            at = builder.gep(weights.data, [builder.add(builder.mul(number, length), values[1])])
            row = builder.load(builder.bitcast(at, vector.as_pointer()), align=4)
            term = builder.fmul(row, repeated(factor), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        result, least = builder.load(total), repeated(values[5])
        result = builder.select(builder.fcmp_ordered(">", result, least), result, least)
        builder.store(result, builder.bitcast(out.data, vector.as_pointer()), align=4)
        return target.get_dummy_value()

    return types.none(weights, types.int64, rows, factors, types.int64, types.float32, out), emit


@helper
def run(network: Network, active: np.ndarray, levels: np.ndarray, count: int) -> None:
    """Fills the outputs. The active inputs must include the last, which is the bias."""
    lower, upper, zero = network.hidden[0], network.hidden[1], np.float32(0)
    _sum_rows(network.first, 0, active, levels, count, zero, lower)
    _sum_rows(network.second, 0, network.units, lower, WIDTH + 1, zero, upper)
    for column in range(0, len(network.outputs), WIDTH):
        _sum_rows(network.last, column, network.units, upper, WIDTH + 1, np.float32(-np.inf), network.outputs[column:])


Outputs = slice | np.ndarray
_ALL = slice(None)


class _Adam:
    """The moments of some weights' gradients (Kingma and Ba, 2015)."""

    def __init__(self, *shape: int) -> None:
        self._mean, self._square = np.zeros((2, *shape), np.float32)

    def step(self, gradient: np.ndarray, rate: float, updates: int, rows: Outputs = _ALL) -> np.ndarray:
        """What to subtract from those rows of the weights."""
        first, second = ((1 - decay) / (1 - decay**updates) for decay in _DECAYS)
        mean, square = self._mean[rows], self._square[rows]
        mean += first * (gradient - mean + _TINY)
        square += second * (gradient**2 - square + _TINY)
        self._mean[rows], self._square[rows] = mean, square
        return rate * mean / (np.sqrt(square) + _SMALL)


class Perceptron:
    """The weights, and how they learn.

    It descends as if each hidden layer's inputs had a mean of 0. Otherwise those that are nearly always active all move
    like the bias, and most units soon stay at 0 for good.
    """

    def __init__(self, inputs: int, active: float, parts: np.ndarray, generator: np.random.Generator) -> None:
        """So many of the inputs are active at a time. The outputs start near 0.

        `parts` has a row for each output, and a column for each set of outputs that have some weights in common.
        """
        outputs, shared = parts.shape
        self._parts, self._updates = parts, 0
        # One array lets one step of Adam serve both hidden layers and the common weights.
        self._weights, self._gradient = np.zeros((2, (inputs + WIDTH + 1) * WIDTH + shared * (WIDTH + 1)), np.float32)
        self._inputs, self._adams = inputs, (_Adam(len(self._weights)), _Adam(outputs, WIDTH + 1))
        self.last = np.zeros((WIDTH + 1, -(-outputs // WIDTH) * WIDTH), np.float32)
        spreads = active**-0.5, (2 / WIDTH) ** 0.5, 0.003
        for layer, spread in zip((*self._split(self._weights)[:2], self.last), spreads, strict=True):
            layer[:-1] = generator.normal(0, spread, layer[:-1].shape)
        self._centres = np.zeros(inputs - 1, np.float32), np.zeros(WIDTH, np.float32)
        self._activations: list[np.ndarray] = []
        self._asked: tuple[Outputs, np.ndarray] = _ALL, self.last

    def _split(self, array: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        end = (self._inputs + WIDTH + 1) * WIDTH
        hidden = array[:end].reshape(-1, WIDTH)
        return hidden[: self._inputs], hidden[self._inputs :], array[end:].reshape(-1, WIDTH + 1)

    def network(self) -> Network:
        """It shares the weights, as of the last `settle`, and has scratch space of its own."""
        scratch = np.ones((2, WIDTH + 1), np.float32), np.zeros(self.last.shape[1], np.float32)
        return Network(*self._split(self._weights)[:2], self.last, np.arange(WIDTH + 1), *scratch)

    def settle(self) -> None:
        """Adds what the common weights have learned to each output's own."""
        common = self._split(self._weights)[2]
        self.last[:, : len(self._parts)] += common.T @ self._parts.T
        common[:] = 0

    def predict(self, inputs: np.ndarray, outputs: Outputs = _ALL) -> np.ndarray:
        """Those outputs for each row of inputs."""
        first, second, common = self._split(self._weights)
        lower = np.maximum(inputs @ first, 0)
        upper = np.maximum(lower @ second[:-1] + second[-1], 0)
        last = self.last.T[: len(self._parts)][outputs]
        last = last + self._parts[outputs] @ common if len(common) else last
        self._activations, self._asked = [inputs[:, :-1], lower, upper], (outputs, last)
        return upper @ last[:, :-1].T + last[:, -1]

    def descend(self, errors: np.ndarray, rate: float) -> None:
        """One step against the loss whose derivatives by the last predictions are these."""
        (outputs, last), (_, lower, upper), gradients = self._asked, self._activations, self._split(self._gradient)
        self._updates, own = self._updates + 1, np.empty(last.shape, np.float32)
        own[:, :-1], own[:, -1] = errors.T @ upper, errors.sum(0)
        np.matmul(self._parts[outputs].T, own, out=gradients[2])
        errors = (errors @ last[:, :-1]) * (upper > 0)
        self._centred_gradient(1, errors, gradients[1])
        self._centred_gradient(0, (errors @ self._split(self._weights)[1][:-1].T) * (lower > 0), gradients[0])
        step = self._adams[0].step(self._gradient, rate, self._updates)
        for layer, centre in zip(self._split(step), self._centres, strict=False):
            layer[-1] -= centre @ layer[:-1]
        self._weights -= step
        self.last.T[: len(self._parts)][outputs] -= self._adams[1].step(own, rate, self._updates, outputs)
        if self._updates == 1:  # Each unit starts active on about half of the inputs.
            first = self._split(self._weights)[0]
            first[-1] -= self._centres[0] @ first[:-1]

    def _centred_gradient(self, layer: int, errors: np.ndarray, gradient: np.ndarray) -> None:
        below, centre = self._activations[layer], self._centres[layer]
        ones = np.ones(len(below), np.float32)  # A product sums columns several times as fast as `sum`.
        centre += (_CENTRING if self._updates > 1 else 1.0) * (ones @ below / len(below) - centre + _TINY)
        gradient[:-1], gradient[-1] = (below - centre).T @ errors, ones @ errors
