"""Proposes policies that imitate a small task's teacher, and lets simulated returns choose and refine one."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np

from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.examples import Examples, candidate_features, feature_table, start_examples
from oomdp_lang.generalization.features import SELECTORS, Feature
from oomdp_lang.generalization.formulas import primitives
from oomdp_lang.generalization.imitation import Factors, Imitation, Style, product_of
from oomdp_lang.generalization.policy import VETO, Term
from oomdp_lang.generalization.pool import concept_pool
from oomdp_lang.generalization.racing import Race
from oomdp_lang.generalization.shield import shield
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.task import Task

Terms = tuple[Term, ...]

_SIEVED_STATES, _SCREENED_ACTIONS, _MOST_FEATURES, _MOST_TERMS = 80, 2500, 2000, 10
_FAMILIES = ((), ("advice",), ("change", "effect"))
"""The kinds of feature that a fit may use beside concepts and actions."""
_STYLES = (
    Style(),
    Style(thrift=0.5, is_shielded=False),
    Style(thrift=0.9, strictness=100),
    Style(caution=0.7, is_shielded=False),
    Style(strictness=100, share=0.5),
    Style(thrift=0.85, strictness=1, caution=1, share=0.5),
    Style(thrift=0.6, share=0.3),
)
_SMALL_BUDGET, _FIRST_BUDGET, _LATER_BUDGET = 1.5e8, 1e10, 3e9
"""In simple operations: for one fit on the small task, and for the first and each later race on the target."""
_REFINEMENTS, _MOST_NEIGHBOURS, _TRIED_ALIASES, _KEPT_ALIASES = 4, 40, 30, 6


class Fits(NamedTuple):
    sums: list[list[Terms]]
    """For each of several fits, its ever longer sums."""
    aliases: dict[Feature, list[Feature]]
    """For each feature, others that the examples cannot tell from it."""


def fits(
    examples: Examples, advisor: Advisor | None, target: Task, generator: np.random.Generator, progress: Progress
) -> Fits:
    """Several imitations of the examples."""
    if not len(examples.states):
        return Fits([], {})
    formulas = primitives([examples.task, target])
    concepts = concept_pool(formulas, examples.task, generator.permutation(examples.states)[:_SIEVED_STATES])
    aliases = _distinct(list(candidate_features(concepts, examples, bool(advisor))), examples, advisor)
    if not (features := list(aliases)):
        return Fits([], {})
    kinds, sizes = np.array([feature.kind for feature in features]), np.array([feature.size for feature in features])
    table, names = feature_table(features, examples, advisor), np.flatnonzero(kinds == "action").tolist()
    found, is_condition = list[list[Terms]](), np.array([((row == 0) | (row == 1)).all() for row in table])

    def term_of(weight: float, factors: Factors) -> Term:
        return Term(weight, tuple((features[number], is_negated) for number, is_negated in factors))

    families = [family for family in _FAMILIES if not family or np.isin(kinds, family).any()]
    for style, family in product(_STYLES, families):
        progress(f"fit {len(found) + 1} of {len(_STYLES) * len(families)}, on {len(features):,} features")
        is_allowed = np.isin(kinds, ("concept", "argument", *family)) & (generator.random(len(features)) < style.share)
        is_allowed |= kinds == "action"
        rules = shield(table, examples.losses, style.thrift**sizes * is_allowed * is_condition * style.is_shielded)
        vetoes, offsets = tuple(term_of(VETO, rule) for rule in rules), sum(VETO * product_of(table, r) for r in rules)
        imitation = Imitation(table, examples.counts, examples.losses, sizes, names, style, offsets)
        models = imitation.models(is_allowed, _MOST_TERMS)
        sums = [(*vetoes, *map(term_of, weights.round(2).tolist(), terms)) for terms, weights in models]
        found.append(sums or [vetoes] * bool(vetoes))
    return Fits([models for models in found if models], aliases)


def _distinct(features: list[Feature], examples: Examples, advisor: Advisor | None) -> dict[Feature, list[Feature]]:
    """The smallest of each set that agree on some of the examples, with the rest. Constant ones are left out."""
    states = max(1, int(np.searchsorted(np.cumsum(examples.counts), _SCREENED_ACTIONS)))
    some = examples._replace(states=examples.states[:states], losses=examples.losses[: examples.counts[:states].sum()])
    features = sorted(features, key=lambda feature: (feature.kind != "action", feature.kind == "concept", feature.size))
    found: dict[object, list[Feature]] = {}
    for first in range(0, len(features), _MOST_FEATURES):
        batch = features[first : first + _MOST_FEATURES]
        for feature, values in zip(batch, feature_table(batch, some, advisor), strict=True):
            if values.min() < values.max():
                # Each family keeps its own. So does each way to take advice, since those differ only at larger sizes.
                family = feature.label + feature.form if feature.kind == "advice" else feature.kind in _FAMILIES[2]
                found.setdefault((zlib.crc32(values), family), []).append(feature)
    return {first: rest for first, *rest in list(found.values())[:_MOST_FEATURES]}


def chosen(
    found: Fits, advisor: Advisor | None, small: Task, race: Race, generator: np.random.Generator, effort: float
) -> Terms:
    """The best on the race's task. Each fit enters its best sum on the small task, and then its shortest."""
    heats, starts = race.on(small), start_examples(race.task, generator)
    variants = cache(lambda feature: _variants(feature, found.aliases.get(feature, []), starts, advisor))
    entries = [
        [*heats.ranked(sums, effort * _SMALL_BUDGET), *sums[:4], *_swapped(sums[0], variants)] for sums in found.sums
    ]
    entrants = {frozenset(term.factors for term in each): each for row in zip_longest(*entries) for each in row if each}
    leaders = race.ranked(list(entrants.values()) or [()], effort * _FIRST_BUDGET, 3)
    spare, tried = list(dict.fromkeys(term for each in [*leaders, *entrants.values()] for term in each)), set(leaders)
    for _ in range(_REFINEMENTS):
        kinds = zip_longest(*_neighbours(leaders[0], spare), _swapped(leaders[0], variants))
        others = [terms for row in kinds for terms in row if terms is not None and terms not in tried][
            :_MOST_NEIGHBOURS
        ]
        tried.update(others)
        leaders = race.ranked([*leaders, *others], effort * _LATER_BUDGET, 2)
    return race.ranked(leaders, effort * _LATER_BUDGET / 2)[0]


def _variants(feature: Feature, aliases: list[Feature], starts: Examples, advisor: Advisor | None) -> list[Feature]:
    """Features that were much the same on the small task, but differ on the target."""
    if feature.kind == "advice":
        return [feature._replace(label=label) for label in SELECTORS[:-1] if label != feature.label]
    tried, found = [feature, *aliases[:_TRIED_ALIASES]], dict[bytes, Feature]()
    for each, values in zip(tried, feature_table(tried, starts, advisor), strict=True):
        found.setdefault(values.tobytes(), each)
    return list(found.values())[1 : 1 + _KEPT_ALIASES]


def _swapped(terms: Terms, variants: Callable[[Feature], list[Feature]]) -> Iterator[Terms]:
    """With a variant in the place of one feature."""
    for position, term in enumerate(terms):
        for place, (feature, is_negated) in enumerate(() if term.is_veto else term.factors):
            for variant in variants(feature):
                factors = (*term.factors[:place], (variant, is_negated), *term.factors[place + 1 :])
                yield *terms[:position], term._replace(factors=factors), *terms[position + 1 :]


def _neighbours(terms: Terms, spare: Sequence[Term]) -> tuple[list[Terms], ...]:
    """The sums with a term left out, with one reweighted, and with one of another sum."""
    shorter, reweighted, present = list[Terms](), list[Terms](), {term.factors for term in terms}
    for position, term in enumerate(terms):
        if term.is_veto:
            continue
        before, after = terms[:position], terms[position + 1 :]
        shorter.append((*before, *after))
        for factor in (3, 1 / 3) * (len(terms) > 1):
            reweighted.append((*before, term._replace(weight=round(factor * term.weight, 2)), *after))
    absent = {term.factors: term for term in spare if term.factors not in present and not term.is_veto}.values()
    return shorter, reweighted, [(*terms, term._replace(weight=round(term.weight / 3, 2))) for term in absent]
