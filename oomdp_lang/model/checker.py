"""Checks a program under the settings of its tasks, and assembles their models."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from threading import Lock

from oomdp_lang import limits
from oomdp_lang.model import ir, types
from oomdp_lang.model.experiments import Request, check_experiments
from oomdp_lang.model.features import check_features
from oomdp_lang.model.levels import declarations_of, tasks_of
from oomdp_lang.model.objects import check_objects, report_missing_values
from oomdp_lang.model.program import Program
from oomdp_lang.model.scope import Abandon, Reach
from oomdp_lang.model.statements import check_block, refuse_fixed, variable_of
from oomdp_lang.model.task import TaskModel
from oomdp_lang.model.usage import Use, Write
from oomdp_lang.model.views import check_view
from oomdp_lang.model.world import OF_ONE_STATE, World
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic, OomdpError, unknown
from oomdp_lang.syntax.parser import parse_formula
from oomdp_lang.syntax.source import Source, Span

_NUMBER_SETTINGS = {"discount": (types.Number(True, (0, 1)), 0.99), "horizon": (types.Number(False, (1, 10**18)), 1000)}
_PARTS_OF_A_FRAME = 8
"""What an action or an `object` line costs to compile, even if it is empty."""
_FORMULA_LOCK = Lock()


def check_program(program: Program) -> tuple[dict[str, TaskModel], dict[str, Request]]:
    """The model of every task, and the experiments. An error that only some tasks have says which."""
    tasks, models = tasks_of(program), {}
    if len(tasks) > limits.TASKS:
        raise OomdpError(f"`{program.sources[0].name}` has more than the limit of {limits.TASKS:,} tasks")
    world = task_world(program, next(iter(tasks)), {})
    experiments, errors = check_experiments(program, world)
    found = {diagnostic: list(tasks) for diagnostic in errors}
    for name in tasks:
        steps, world = world.steps, task_world(program, name, {})
        try:
            world.spend(steps + 5 * len(program.declarations), world.origin)
            models[name] = check_world(program, name, {}, world)
        except CheckError as error:
            for diagnostic in error.diagnostics:
                found.setdefault(diagnostic, []).append(name)
        if world.steps > limits.CHECK_STEPS or len(found) > limits.ERRORS:
            raise _sorted_error(found)
    if found:
        raise _sorted_error(
            diagnostic if len(names) >= len(tasks) else _noted(diagnostic, f"in task {', '.join(names)}")
            for diagnostic, names in found.items()
        )
    return models, experiments


def check_task(program: Program, name: str, overrides: Mapping[str, str]) -> TaskModel:
    if name not in (tasks := tasks_of(program)):
        raise OomdpError(unknown("task", name, tasks))
    return check_world(program, name, overrides, task_world(program, name, overrides))


def check_world(program: Program, name: str, overrides: Mapping[str, str], world: World) -> TaskModel:
    models = world.each(lambda _: _assemble(program, name, overrides, world), [name])
    if world.diagnostics:
        raise _sorted_error(world.diagnostics)
    return models[0]


def check_formula(model: TaskModel, text: str, wanted: types.Type | None = None) -> ir.Expr:
    """An expression about one state of the task."""
    node, world = parse_formula(Source.of("<formula>", text)), model.world
    with _FORMULA_LOCK:
        world.steps = 0
        try:
            with world.body("a formula", OF_ONE_STATE, is_compiled=False) as scope:
                value = scope.coerce(scope.expr(node), wanted, "the formula") if wanted else scope.expr(node)
            if world.diagnostics:
                raise _sorted_error(world.diagnostics)
        finally:
            world.diagnostics = []
    return value


def task_world(program: Program, task: str, overrides: Mapping[str, str]) -> World:
    line = program.domain_line
    skipped = frozenset(word for file in program.files for word in file.skipped_words)
    world = World(
        declarations_of(program, task, overrides), line.span if line else Span(program.sources[0], 0, 0), skipped
    )
    world.diagnostics += [error for file in program.files for error in file.errors] + program.header_errors()
    return world


def _noted(diagnostic: Diagnostic, note: str) -> Diagnostic:
    return replace(diagnostic, notes=(*diagnostic.notes, note))


def _sorted_error(diagnostics: Iterable[Diagnostic]) -> CheckError:
    found = sorted(dict.fromkeys(diagnostics), key=lambda d: (d.span.source.name, d.span.start))
    if len(found) > limits.ERRORS:
        found[limits.ERRORS - 1 :] = [_noted(found[limits.ERRORS - 1], f"checking stops at {limits.ERRORS} errors")]
    return CheckError(found)


def _assemble(program: Program, name: str, overrides: Mapping[str, str], world: World) -> TaskModel:
    for kind, check in ((tree.Const, world.constant), (tree.Function, world.function), (tree.Effect, world.effect)):
        world.each(check, [world.declared[declared].name for declared in world.names_of(kind)])
    population = world.population(world.origin)
    attributes = tuple(dict.fromkeys(attribute for cls in world.classes() for attribute in world.attributes(cls)))
    _limit_total(
        world,
        "values in a state",
        limits.STATE_VALUES,
        [(a.span, a.width * len(population.extents[a.owner.name])) for a in attributes],
    )
    start = check_objects(world)
    inits: list[ir.Statement] = []
    init_writes: list[Write] = []
    for init in world.declarations.inits:
        with world.body("`init`", (Use.OLD, Use.REWARD)) as scope:
            inits += check_block(init.body, scope)
        init_writes += scope.usage.writes
    report_missing_values(start, init_writes, world)

    actions = world.each(lambda node: _check_action(node, world), world.action_declarations.values())
    _limit_total(world, "ground actions", limits.GROUND_ACTIONS, [(a.span, a.ground_count) for a in actions])
    after_node, reward_node = world.declarations.after, world.declarations.settings.get("reward")
    with world.body("a step", (Use.REQUIRE,)) as scope:
        after = check_block(after_node.body, scope) if after_node else ()
        reward = scope.real(reward_node.value, "a reward") if reward_node else ir.Const(world.origin, types.REAL, 0.0)
    world.rules.append(scope.usage)
    endings = world.each(lambda word: world.state_predicate(word, world.origin)[0], ("goal", "terminal"))
    numbers = world.each(lambda word: _number_setting(word, world), _NUMBER_SETTINGS)
    options = {name: _check_option(node, world) for name, node in world.declarations.options.items()}
    features, view = check_features(world, attributes), check_view(world)
    if world.diagnostics:
        raise Abandon
    frames = [(node.span, _PARTS_OF_A_FRAME) for node in (*actions, *start.lines)]
    _limit_total(world, "parts of code with its calls written out", limits.INLINED_NODES, world.code + frames)
    return TaskModel(
        program,
        name,
        dict(overrides),
        world,
        population,
        attributes,
        start.fixed_values,
        frozenset(attribute for _, _, attribute in start.left_to_init),
        tuple(start.lines),
        tuple(inits),
        tuple(actions),
        after,
        endings[0],
        endings[1],
        reward,
        float(numbers[0]),
        int(numbers[1]),
        _names_in_rules(world),
        options,
        features,
        view,
    )


def _limit_total(world: World, what: str, limit: int, sizes: list[tuple[Span, int]]) -> None:
    total = sum(size for _, size in sizes)
    if total > limit:
        span, _ = max(sizes, key=lambda pair: pair[1])
        world.refuse(span, f"this task has {total:,} {what}, most of them here; the limit is {limit:,}")


def _check_action(node: tree.Action, world: World) -> ir.Action:
    heads = world.each(lambda _: world.action_head(node, node.name.span)[0], [node])
    with world.body("an action", (Use.REQUIRE,)) as scope:
        if not heads:
            check_block(node.body, world.parameters(node.parameters, scope)[1].reached(Reach.SOMETIMES))
            raise Abandon
        head = heads[0]
        values = [ir.Var(node.span, local.type, local) for local in head.parameters]
        inner = scope.binding([parameter.name for parameter in node.parameters], values).where(head.requires)
        body = check_block(node.body, inner if head.ground_count else inner.reached(Reach.NEVER))
        for local, axis in zip(head.parameters, head.axes, strict=True):
            for write in scope.usage.writes:
                if variable_of(write.owner) is local:
                    refuse_fixed(write, axis.values, inner)
    world.rules.append(scope.usage)
    return replace(head, body=body)


def _check_option(node: tree.Option, world: World) -> ir.Function:
    with world.body("an option's goal", OF_ONE_STATE) as scope:
        goal = scope.condition(node.goal)
    world.rules.append(scope.usage)
    return ir.Function(node.span, node.name.text, (), goal)


def _number_setting(name: str, world: World) -> float:
    type_, default = _NUMBER_SETTINGS[name]
    setting = world.declarations.settings.get(name)
    return world.evaluate(setting.value, f"`{name}`", type_).value if setting else default


def _names_in_rules(world: World) -> tuple[str | None, ...]:
    population = world.population(world.origin)
    named = {name for usage in world.rules for name in usage.named}
    indexed = {name for usage in world.rules for name in usage.indexed}
    names: list[str | None] = [None] * len(population.names)
    for name in named & set(population.groups):
        for id_ in population.groups[name].ids:
            names[id_] = population.names[id_] if name in indexed else name
    return tuple(names)
