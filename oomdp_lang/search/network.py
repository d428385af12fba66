"""A small multilayer perceptron with rectified units. Kernels run it on sparse inputs, and NumPy trains it by Adam."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oomdp_lang.native.kernel import helper

WIDTH = 64
_DECAYS, _SMALL = (0.9, 0.99), 1e-8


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
def _sum_rows(_: Any, weights: Any, column: Any, rows: Any, factors: Any, count: Any, floor: Any, out: Any) -> Any:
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


class Perceptron:
    """The weights, and what Adam (Kingma and Ba, 2015) keeps of their gradients."""

    def __init__(self, inputs: int, active: float, outputs: int, generator: np.random.Generator) -> None:
        """So many of the inputs are active at a time. The outputs start near 0."""
        shapes = (inputs, WIDTH), (WIDTH + 1, WIDTH), (WIDTH + 1, -(-outputs // WIDTH) * WIDTH)
        ends = np.cumsum([0, *(rows * columns for rows, columns in shapes)])
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, ends[-1]), np.float32)
        self.layers, self._gradients = (
            [array[low:high].reshape(shape) for (low, high), shape in zip(pairwise(ends), shapes, strict=True)]
            for array in (self._weights, self._gradient)
        )
        for layer, spread in zip(self.layers, (active**-0.5, (2 / WIDTH) ** 0.5, 0.003), strict=True):
            layer[:-1] = generator.normal(0, spread, layer[:-1].shape)
        self._outputs, self._updates = outputs, 0
        self._activations: list[np.ndarray] = []

    def network(self) -> Network:
        """It shares the weights, and has scratch space of its own."""
        scratch = np.ones((2, WIDTH + 1), np.float32), np.zeros(self.layers[2].shape[1], np.float32)
        return Network(self.layers[0], self.layers[1], self.layers[2], np.arange(WIDTH + 1), *scratch)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for each row of inputs."""
        first, second, last = self.layers
        lower = np.maximum(inputs @ first, 0)
        upper = np.maximum(lower @ second[:-1] + second[-1], 0)
        self._activations = [inputs, lower, upper]
        return upper @ last[:-1, : self._outputs] + last[-1, : self._outputs]

    def descend(self, errors: np.ndarray, rate: float) -> None:
        """One step against the loss whose derivatives by the last predictions are these."""
        for number in (2, 1):
            below, columns = self._activations[number], errors.shape[1]
            self._gradients[number][:-1, :columns], self._gradients[number][-1, :columns] = (
                below.T @ errors,
                errors.sum(0),
            )
            errors = errors @ self.layers[number][:-1, :columns].T
            errors *= below > 0
        np.matmul(self._activations[0].T, errors, out=self._gradients[0])
        self._updates += 1
        first, second = (np.float32((1 - decay) / (1 - decay**self._updates)) for decay in _DECAYS)
        # The floors keep the moments of unused weights from becoming denormal, which is very slow.
        self._mean += first * (self._gradient - self._mean + np.float32(1e-20))
        self._square += second * (self._gradient**2 - self._square + np.float32(1e-20))
        self._weights -= np.float32(rate) * self._mean / (np.sqrt(self._square) + np.float32(_SMALL))
