"""Checks a program under the settings of its tasks, and assembles their models."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from oomdp_lang import limits
from oomdp_lang.check.actions import check_action
from oomdp_lang.check.experiments import Request, check_experiments
from oomdp_lang.check.features import check_features
from oomdp_lang.check.functions import groundable_props
from oomdp_lang.check.lifetimes import turnover_of
from oomdp_lang.check.objects import check_objects, report_missing_values
from oomdp_lang.check.overrides import declarations_of
from oomdp_lang.check.policies import check_policies, errors_in_every_task
from oomdp_lang.check.scope import Abandon
from oomdp_lang.check.settings import check_end_of_step, check_inits, check_number, check_objective, check_option
from oomdp_lang.check.symbols import SymbolTable
from oomdp_lang.check.usage import OF_ONE_STATE
from oomdp_lang.check.views import check_view
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.fixed import shared_data
from oomdp_lang.model.policies import DecisionList
from oomdp_lang.model.task import TaskModel
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.parser import parse_formula
from oomdp_lang.syntax.program import Program, tasks_of
from oomdp_lang.syntax.source import Source, Span

_PARTS_OF_A_FRAME = 8
"""What an action or an `object` line costs to compile, even if it is empty."""


def check_program(program: Program) -> tuple[dict[str, TaskModel], dict[str, Request]]:
    """The model of every task, and the experiments. An error that only some tasks have says which."""
    tasks, models = tasks_of(program), {}
    if len(tasks) > limits.TASKS:
        raise OomdpError(f"`{program.sources[0].name}` has more than the limit of {limits.TASKS:,} tasks")
    symbols = _symbol_table(program, next(iter(tasks)), {})
    experiments, errors = check_experiments(program, symbols)
    found = {diagnostic: list(tasks) for diagnostic in errors}
    misfits = []
    for name in tasks:
        steps, symbols = symbols.steps, _symbol_table(program, name, {})
        try:
            symbols.spend(steps + 5 * len(program.declarations), symbols.origin)
            models[name] = _model(program, name, {}, symbols)
        except CheckError as error:
            for diagnostic in error.diagnostics:
                found.setdefault(diagnostic, []).append(name)
        if symbols.steps > limits.CHECK_STEPS or len(found) > limits.ERRORS:
            raise _sorted_error(found)
        misfits.append(symbols.policy_errors)
    found |= {diagnostic: list(tasks) for diagnostic in errors_in_every_task(misfits)}
    if found:
        raise _sorted_error(
            diagnostic if len(names) >= len(tasks) else _noted(diagnostic, f"in task {', '.join(names)}")
            for diagnostic, names in found.items()
        )
    return models, experiments


def check_task(program: Program, name: str, overrides: Mapping[str, str]) -> TaskModel:
    """The model of one task, with constants or settings replaced by the text of expressions."""
    if name not in (tasks := tasks_of(program)):
        raise OomdpError(unknown("task", name, tasks))
    return _model(program, name, overrides, _symbol_table(program, name, overrides))


def _model(program: Program, name: str, overrides: Mapping[str, str], symbols: SymbolTable) -> TaskModel:
    errors = list(symbols.diagnostics)
    models = symbols.each(lambda _: _assemble(program, name, overrides, symbols), [name])
    if (turnover := turnover_of(symbols)) != symbols.turnover:
        # Only the types of the rules show which objects come and go, and all else depends on that.
        symbols.restart(turnover, errors)
        models = symbols.each(lambda _: _assemble(program, name, overrides, symbols), [name])
    if symbols.diagnostics:
        raise _sorted_error(symbols.diagnostics)
    return models[0]


def check_formula(model: TaskModel, text: str, wanted: types.Type | None = None) -> ir.Expr:
    """An expression about one state of the task."""
    node, symbols = (
        parse_formula(Source.of("<formula>", text)),
        _symbol_table(model.program, model.name, model.overrides),
    )
    symbols.adopt(model)
    with symbols.body("a formula", OF_ONE_STATE, is_compiled=False) as scope:
        value = scope.coerce(scope.expr(node), wanted, "the formula") if wanted else scope.expr(node)
    if symbols.diagnostics:
        raise _sorted_error(symbols.diagnostics)
    return value


def check_policy(model: TaskModel, name: str, home: TaskModel) -> DecisionList:
    """A policy of another file, for this task. It brings its own functions, and the constants that the task lacks."""
    symbols = _symbol_table(model.program, model.name, model.overrides)
    symbols.adopt(model)
    own = declarations_of(home.program, home.name, home.overrides)
    for word, node in own.names.items():
        if isinstance(node, tree.Function) or (isinstance(node, tree.Const) and word not in symbols.declared):
            symbols.declared[word] = node
    symbols.declarations.policies = {name: own.policies[name]}
    return replace(model, policies=check_policies(symbols), misfits=symbols.policy_errors).policy(name)


class Meanings(NamedTuple):
    """What an editor needs to know of a program, which may have errors."""

    nodes: dict[tree.Node, ir.Expr | ir.Attribute]
    """What each expression and name was found to be, in the first task that has it."""
    attributes: dict[str, list[ir.Attribute]]
    """Those of each class, in the default task."""


def meanings_of(program: Program) -> Meanings:
    """Checks every task again, and records what it finds."""
    found = Meanings({}, {})
    for name in reversed(tasks_of(program)) if program.files else ():
        symbols = _symbol_table(program, name, {})
        symbols.seen = found.nodes
        with suppress(CheckError):
            _model(program, name, {}, symbols)
        with suppress(CheckError):
            found.attributes.update({cls.name: symbols.attributes(cls) for cls in symbols.classes()})
    return found


def _symbol_table(program: Program, task: str, overrides: Mapping[str, str]) -> SymbolTable:
    line = program.domain_line
    skipped = frozenset(word for file in program.files for word in file.skipped_words)
    symbols = SymbolTable(
        declarations_of(program, task, overrides), line.span if line else Span(program.sources[0], 0, 0), skipped
    )
    symbols.diagnostics += [error for file in program.files for error in file.errors] + program.header_errors()
    return symbols


def _noted(diagnostic: Diagnostic, note: str) -> Diagnostic:
    return replace(diagnostic, notes=(*diagnostic.notes, note))


def _sorted_error(diagnostics: Iterable[Diagnostic]) -> CheckError:
    found = sorted(dict.fromkeys(diagnostics), key=lambda d: (d.span.source.name, d.span.start))
    if len(found) > limits.ERRORS:
        found[limits.ERRORS - 1 :] = [_noted(found[limits.ERRORS - 1], f"checking stops at {limits.ERRORS} errors")]
    return CheckError(found)


def _assemble(program: Program, name: str, overrides: Mapping[str, str], symbols: SymbolTable) -> TaskModel:
    declarations = symbols.declarations
    for kind, check in (
        (tree.Const, symbols.constant),
        (tree.Function, symbols.function),
        (tree.Effect, symbols.effect),
    ):
        symbols.each(check, [symbols.declared[declared].name for declared in symbols.names_of(kind)])
    schema = symbols.schema()
    widths = {attribute: attribute.width * len(schema.owners(attribute)) for attribute in schema.attributes}
    sizes = [(attribute.span, width) for attribute, width in widths.items()]
    _limit_total(symbols, "values in a state and its fixed data", limits.FIXED_VALUES, sizes)
    start = check_objects(symbols)
    init, init_writes = check_inits(symbols)
    report_missing_values(start, init_writes, symbols)

    actions = symbols.each(lambda node: check_action(node, symbols), symbols.action_declarations.values())
    after, reward = check_end_of_step(symbols)
    endings = symbols.each(lambda word: symbols.state_predicate(word, symbols.origin)[0], ("goal", "terminal"))
    numbers = symbols.each(lambda word: check_number(word, symbols), ("discount", "horizon"))
    objective = check_objective(symbols)
    options = {name: check_option(node, symbols) for name, node in declarations.options.items()}
    features, view = check_features(symbols, schema.attributes), check_view(symbols)
    policies = check_policies(symbols)
    if symbols.diagnostics:
        raise Abandon
    frames = [(node.span, _PARTS_OF_A_FRAME) for node in (*actions, *start.lines)]
    _limit_total(symbols, "parts of code with its calls written out", limits.INLINED_NODES, symbols.code + frames)
    model = TaskModel(
        **vars(schema),
        program=program,
        name=name,
        overrides=dict(overrides),
        declared_names=tuple(symbols.declared),
        settings=dict(declarations.settings),
        own_settings=frozenset(declarations.own),
        fixed_values=start.fixed_values,
        defaults=start.defaults,
        unset=frozenset(attribute for _, _, attribute in start.left_to_init),
        object_lines=tuple(start.lines),
        init=init,
        actions=tuple(actions),
        after=after,
        goal=endings[0],
        terminal=endings[1],
        reward=reward,
        discount=float(numbers[0]),
        horizon=int(numbers[1]),
        objective=objective,
        first_named=_first_mentions(usage.named for usage in symbols.rules),
        first_indexed=_first_mentions(usage.indexed for usage in symbols.rules),
        props=tuple(groundable_props(symbols)),
        options=options,
        policies=policies,
        misfits=symbols.policy_errors,
        features=features,
        view=view,
    )
    if sum(widths.values()) > limits.STATE_VALUES:
        shared = slices.attributes if (slices := shared_data(model)) else ()
        sizes = [(attribute.span, width) for attribute, width in widths.items() if attribute not in shared]
        _limit_total(symbols, "values in a state", limits.STATE_VALUES, sizes)
    return model


def _first_mentions(rules: Iterable[Mapping[str, Span]]) -> dict[str, Span]:
    mentions = sorted((pair for rule in rules for pair in rule.items()), key=lambda pair: pair[1].start)
    return dict(reversed(mentions))


def _limit_total(symbols: SymbolTable, what: str, limit: int, sizes: list[tuple[Span, int]]) -> None:
    total = sum(size for _, size in sizes)
    if total > limit:
        span, _ = max(sizes, key=lambda pair: pair[1])
        symbols.refuse(span, f"this task has {total:,} {what}, most of them here; the limit is {limit:,}")
