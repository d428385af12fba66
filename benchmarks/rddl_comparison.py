"""Compares imported RDDL with pyRDDLGym: `rddl_comparison.py [PATTERN] [--all] [--cache FOLDER]`.

A random run gives states and actions. At each, pyRDDLGym and the imported task take the same step from the same state.

- Without chance, each fluent, the reward and the end of the episode must agree to 1e-9.
- With chance, both repeat the step. For each of those values, and for the sum of each fluent's cells, Fisher's exact
  test compares how many samples lie below each of a few thresholds. A value that chance does not reach fails it if it
  is off by 1e-9. Stouffer's sum of the sums' rank statistics finds a small bias that all steps share.
- Both must agree on the start, and on whether the run's actions, doing nothing, and random changes to either are legal.
"""

import argparse
import hashlib
import pickle
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rddl_corpus
from scipy import stats

import oomdp_lang as oomdp
from oomdp_lang.importers.entry import read_foreign
from oomdp_lang.importers.rddl.actions import OneAtATime
from oomdp_lang.importers.rddl.domain import ACTION, STATE
from oomdp_lang.importers.rddl.translation import Translation
from oomdp_lang.importers.terms import BOOL, REAL
from oomdp_lang.model import ir
from oomdp_lang.runtime.compiled import address

TOLERANCE = 1e-9
FALSE_ALARMS = 1e-5
"""The chance that a correct import of one instance fails, by Bonferroni's bound."""
SHORT_RUN = (6, 2, 30)
"""For a very large state: the steps, those that are repeated, and the samples of each."""
QUANTILES = (0, 0.1, 0.3, 0.5, 0.7, 0.9)


class Ours:
    """An imported task, with states and actions as pyRDDLGym has them: an array a fluent, and objects by position."""

    def __init__(self, files, edit=lambda text: text):
        translation = Translation(list(map(read_foreign, files)))
        self.task = task = oomdp.compile(edit(translation.result.source.text), str(files[0])).task()
        self.start, domain, instance = task.reset(0), translation.domain, translation.instances[0]
        self.has_chance = ir.draws(tuple(action.body for action in task.model.actions))
        self._is_single = isinstance(translation.form, OneAtATime)
        self._firsts = {name: ids.start for name, ids in task.model.population.extents.items()}
        self._shapes = {f: [len(instance.named(type_)) for type_ in f.parameters] for f in domain.fluents.values()}
        self.actions, self.states = domain.of_kind(ACTION), domain.of_kind(STATE)
        attributes, self._words = {attribute.name: attribute for attribute in task.model.attributes}, {}
        for fluent in self.states:
            shape, owner = list(self._shapes[fluent]), fluent.owner_position
            words = np.array(task.layout.words(attributes[domain.attributes[fluent.name].name]), int)
            if owner is not None:
                words = np.moveaxis(words.reshape([shape.pop(owner), *shape]), 0, owner)
            self._words[fluent] = words.ravel()

    def _decoded(self, words, type_):
        return words.view(float) if type_ == REAL else words - self._firsts.get(type_.name, 0)

    def _encoded(self, values, type_):
        values = np.ravel(values)
        if type_ == REAL:
            return (values + 0.0).view(np.int64)
        return values.astype(np.int64) + self._firsts.get(type_.name, 0)

    def values(self, state):
        """All cells of all state fluents."""
        cells = [self._decoded(state.array[words], fluent.type) for fluent, words in self._words.items()]
        return np.concatenate([[], *cells])

    def state(self, fluents):
        words = self.start.array.copy()
        for fluent, places in self._words.items():
            words[places] = self._encoded(fluents[fluent.name], fluent.type)
        return oomdp.State(self.task, words.tobytes())

    def fluents_of(self, action, defaults):
        """The action fluents that an action sets."""
        place, *_ = record = self.task.action_space.record(action)
        fields, fluents = self.task.model.actions[place].fields, {k: np.array(v) for k, v in defaults.items()}
        if not self._is_single:
            for fluent, own in zip(self.actions, fields, strict=True):
                cells = self._decoded(record[own.offset : own.offset + own.size], fluent.type)
                fluents[fluent.name][...] = cells.reshape(self._shapes[fluent])
        elif place:
            fluent = self.actions[place - 1]
            types = [*fluent.parameters, fluent.type]
            given = [self._decoded(record[[own.offset]], type_)[0] for own, type_ in zip(fields, types, strict=False)]
            value = not fluent.default if fluent.type == BOOL else given.pop()
            fluents[fluent.name][tuple(given)] = value
        return fluents

    def record(self, fluents, defaults):
        """The record of the action that sets these fluents, if there is one."""
        words = [0]
        for place, fluent in enumerate(self.actions, 1):
            values = fluents[fluent.name]
            if not self._is_single:
                words += list(self._encoded(values, fluent.type))
                continue
            for cell in np.argwhere(values != defaults[fluent.name]):
                if words[0]:
                    return None
                given = [*cell, *([] if fluent.type == BOOL else [values[tuple(cell)]])]
                types = [*fluent.parameters, fluent.type]
                words = [place, *(self._encoded(*pair)[0] for pair in zip(given, types, strict=False))]
        record = np.zeros(self.task.model.record_words, np.int64)
        record[: len(words)] = words
        return record

    def allows(self, state, fluents, defaults):
        record = self.record(fluents, defaults)
        return record is not None and bool(
            self.task.record_simulator.run("allows", state.words, address(record), None, list)
        )

    def outcome(self, state, action, generator):
        following, reward = self.task.step(state, action, generator)
        return np.append(self.values(following), [reward, self.task.is_terminal(following)])


class Theirs:
    """pyRDDLGym's simulator. It ignores `state-action-constraints`, so it is given them as preconditions."""

    def __init__(self, files, names):
        from pyRDDLGym.core.compiler.model import RDDLLiftedModel
        from pyRDDLGym.core.parser.parser import RDDLParser
        from pyRDDLGym.core.parser.reader import RDDLReader
        from pyRDDLGym.core.simulator import RDDLSimulator

        parser = RDDLParser()
        parser.build(debug=False, write_tables=False, errorlog=_Silence())
        tree = parser.parse(RDDLReader(*map(str, files)).rddltxt)
        tree.domain.preconds = [*tree.domain.preconds, *tree.domain.constraints]
        self.model, self._names = RDDLLiftedModel(tree), names
        self.simulator = RDDLSimulator(
            self.model, np.random.default_rng(0), keep_tensors=True, objects_as_strings=False
        )
        self.defaults = self.simulator.noop_actions

    def state(self):
        return {name: np.array(self.simulator.subs[name]) for name in self._names}

    def allows(self, action):
        count = sum(np.count_nonzero(values != self.defaults[name]) for name, values in action.items())
        return count <= self.model.max_allowed_actions and self.simulator.check_action_preconditions(action, True)

    def outcome(self, state, action):
        self.simulator.subs.update(state)
        _, reward, is_over = self.simulator.step(action)
        is_over = is_over or not self.simulator.check_state_invariants(silent=True)
        return np.concatenate([*map(np.ravel, self.state().values()), [reward, is_over]], dtype=float)


class _Silence:
    def warning(self, *_):
        pass

    error = warning


@dataclass
class Recording:
    """What pyRDDLGym did along a run. Each step has a state, an action, outcomes, and actions with their legality."""

    start: dict
    defaults: dict
    settings: tuple
    steps: list = field(default_factory=list)


def record(ours, files, steps=40, repeated=10, samples=100):
    """A run of pyRDDLGym under the legal actions that the imported task draws. With chance, only some steps count."""
    theirs = Theirs(files, [fluent.name for fluent in ours.states])
    generator, model = np.random.default_rng(0), theirs.model
    theirs.simulator.reset()
    recording = Recording(theirs.state(), theirs.defaults, (model.horizon, model.discount))
    for step in range(steps):
        state = theirs.state()
        action = ours.fluents_of(ours.task.action_space.sample(ours.state(state), generator), theirs.defaults)
        tried = [action, theirs.defaults]
        tried += [_changed(fluents, model, generator) for fluents in tried * 3]
        legality = [(fluents, theirs.allows(fluents)) for fluents in tried]
        count = samples if ours.has_chance and step % (steps // repeated) == step // (steps // repeated) % 2 else 1
        outcomes = np.array([theirs.outcome(state, action) for _ in range(count)])
        recording.steps.append((state, action, outcomes if count > 1 or not ours.has_chance else None, legality))
        if outcomes[-1, -1]:
            theirs.simulator.reset()
    return recording


def _changed(action, model, generator):
    """The action with another value in one cell."""
    changed = {name: np.array(values) for name, values in action.items()}
    for name in generator.permutation(list(changed))[:1]:
        cells, kind = changed[name].reshape(-1), model.action_ranges[name]
        place = generator.integers(len(cells))
        if kind in ("int", "real"):
            cells[place] += generator.normal() * (1 + abs(cells[place]) if kind == "real" else 4)
        else:
            cells[place] = not cells[place] if kind == "bool" else generator.integers(len(model.type_to_objects[kind]))
    return changed


def differences(ours, recording):
    """The ways in which the imported task departs from the recording, in words."""
    task, generator, found = ours.task, np.random.default_rng(1), []
    sizes = {fluent.name: recording.start[fluent.name].size for fluent in ours.states} | {"reward": 1, "the end": 1}
    labels = [f"{name}[{cell}]" for name, size in sizes.items() for cell in range(size)] + list(sizes)
    starts = np.cumsum([0, *sizes.values()])[:-1]
    if ours.start.words != ours.state(recording.start).words or recording.settings != (task.horizon, task.discount):
        found.append("the start, the horizon or the discount")
    tests, least, ranks = len(sizes), (1.0, ""), []
    for step, (fluents, action, theirs, legality) in enumerate(recording.steps):
        state = ours.state(fluents)
        if any(ours.allows(state, tried, recording.defaults) != is_legal for tried, is_legal in legality):
            found.append(f"which actions are legal at step {step}")
        if theirs is None or found:
            continue
        chosen = task.action_space.from_record(ours.record(action, recording.defaults))
        mine = np.array([ours.outcome(state, chosen, generator) for _ in range(4 * len(theirs) - 3)])
        if len(theirs) == 1:
            for cell in np.flatnonzero(~np.isclose(mine[0], theirs[0], TOLERANCE, TOLERANCE))[:1]:
                found.append(f"{labels[cell]} at step {step}: {mine[0, cell]}, and not {theirs[0, cell]}")
            continue
        mine, theirs = (np.hstack([rows, np.add.reduceat(rows, starts, axis=1)]) for rows in (mine, theirs))
        chances = _fisher(mine, theirs)
        tests, cell = tests + chances.size, chances.min(axis=0).argmin()
        means = f"a mean of {mine[:, cell].mean():.10g}, and not {theirs[:, cell].mean():.10g}"
        least = min(least, (chances.min(), f"{labels[cell]} at step {step}: {means}"))
        ranks.append(_rank_scores(mine[:, -len(sizes) :], theirs[:, -len(sizes) :]))
    if ranks:
        scores = np.abs(np.sum(ranks, axis=0)) / np.sqrt(np.maximum(1, np.count_nonzero(ranks, axis=0)))
        if 2 * stats.norm.sf(scores.max()) * len(sizes) < FALSE_ALARMS / 2:
            found.append(f"{list(sizes)[scores.argmax()]} over all steps, by {scores.max():.1f} standard errors")
    return [*found, least[1]] if least[0] * tests < FALSE_ALARMS / 2 else found


def _fisher(mine, theirs):
    """For each threshold and column, the two-sided chance of so uneven a split of the values up to the threshold."""
    pooled = np.vstack([mine, theirs])
    thresholds = np.quantile(pooled, QUANTILES, axis=0, method="lower")[:, None]
    below = pooled <= thresholds + TOLERANCE * (1 + np.abs(thresholds))
    counts = below.sum(axis=1) * len(pooled) + below[:, len(mine) :].sum(axis=1)
    distinct, places = np.unique(counts, return_inverse=True)
    every = np.arange(len(theirs) + 1)
    totals, rows = np.unique(distinct // len(pooled), return_inverse=True)
    masses = np.exp(stats.hypergeom.logpmf(every, len(pooled), totals[:, None], len(theirs)))
    tails = np.minimum(masses.cumsum(axis=1), masses[:, ::-1].cumsum(axis=1)[:, ::-1])
    return 2 * tails[rows, distinct % len(pooled)][places].reshape(counts.shape)


def _rank_scores(mine, theirs):
    """Wilcoxon's rank sum for each column, in standard errors. Values that differ only by rounding tie."""
    pooled = np.vstack([mine, theirs])
    order = np.argsort(pooled, axis=0)
    ordered = np.take_along_axis(pooled, order, axis=0)
    levels = np.cumsum(np.diff(ordered, axis=0, prepend=ordered[:1]) > TOLERANCE * (1 + np.abs(ordered)), axis=0)
    ranks = stats.rankdata(np.take_along_axis(levels, np.argsort(order, axis=0), axis=0), axis=0)
    spread = ranks.std(axis=0, ddof=1) * np.sqrt(len(mine) * len(theirs) / len(pooled))
    return (ranks[len(mine) :] - ranks.mean(axis=0)).sum(axis=0) / np.where(spread > 0, spread, 1)


def compare(files, cache=None):
    """How an instance was compared, and the differences."""
    ours = Ours(files)
    name = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    if cache and (cache / name).exists():
        recording = Recording(**pickle.loads((cache / name).read_bytes()))
    else:
        recording = record(ours, files, *(SHORT_RUN if len(ours.values(ours.start)) > 5000 else ()))
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
            (cache / name).write_bytes(pickle.dumps(vars(recording)))
    is_exact = all(outcomes is not None and len(outcomes) == 1 for _, _, outcomes, _ in recording.steps)
    return "exactly" if is_exact else "by distribution", differences(ours, recording)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="only the domains whose names match it")
    parser.add_argument("--all", action="store_true", help="every instance, and not the smallest and the largest")
    parser.add_argument("--cache", type=Path, help="a folder of your own, in which to keep pyRDDLGym's side")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| domain | instances | result |\n|---|---|---|")
    for name, pairs in rddl_corpus.domains().items():
        if not re.search(options.pattern, name):
            continue
        chosen, results = pairs if options.all else rddl_corpus.extremes(pairs), []
        for files in chosen:
            try:
                method, found = compare(files, options.cache)
                results.append(f"DIFFERS in {'; '.join(found[:3])}" if found else f"agrees {method}")
            except oomdp.OomdpError as error:
                results.append(f"stops: {str(error).splitlines()[0].split('error: ')[-1]}")
        numbers = ", ".join(instance.stem.removeprefix("instance") for _, instance in chosen)
        print(f"| {name} | {numbers} | {', '.join(dict.fromkeys(results))} |", flush=True)


if __name__ == "__main__":
    main()
