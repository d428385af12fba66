"""The random generator, as LLVM IR that compiled tasks and kernels both inline: wyrand, on one word of state."""

from llvmlite import ir

_WORD, _WIDE, _DOUBLE = ir.IntType(64), ir.IntType(128), ir.DoubleType()
_INCREMENT = _WORD(0x2D358DCCAA6C78A5)


def random_word(builder: ir.IRBuilder, generator: ir.Value) -> ir.Value:
    state = builder.add(builder.load(generator), _INCREMENT)
    builder.store(state, generator)
    return builder.xor(*_multiply(builder, state, builder.xor(state, _WORD(0x8BB84B93962EACC9 - 2**64))))


def skip_draws(builder: ir.IRBuilder, generator: ir.Value, count: ir.Value) -> None:
    """Jumps ahead, as if so many words had been drawn."""
    builder.store(builder.add(builder.load(generator), builder.mul(count, _INCREMENT)), generator)


def random_unit(builder: ir.IRBuilder, generator: ir.Value) -> ir.Value:
    """A double from 0 up to, but not including, 1."""
    bits = builder.lshr(random_word(builder, generator), _WORD(11))
    return builder.fmul(builder.sitofp(bits, _DOUBLE), _DOUBLE(2.0**-53))


def random_below(builder: ir.IRBuilder, generator: ir.Value, count: ir.Value) -> ir.Value:
    return _multiply(builder, random_word(builder, generator), count)[0]


def mix(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """A bijection on words in which each bit affects all others: the finalizer of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = builder.mul(builder.xor(word, builder.lshr(word, _WORD(shift))), _WORD(factor - 2**64))
    return builder.xor(word, builder.lshr(word, _WORD(31)))


def _multiply(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> tuple[ir.Value, ir.Value]:
    product = builder.mul(builder.zext(first, _WIDE), builder.zext(second, _WIDE))
    return builder.trunc(builder.lshr(product, _WIDE(64)), _WORD), builder.trunc(product, _WORD)
