"""`oomdp compare`, `oomdp basis` and `oomdp translate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from oomdp_lang import limits
from oomdp_lang.cli.console import (
    AsJson,
    File,
    MaxStates,
    Overrides,
    Overwrite,
    TaskName,
    load_task,
    show,
    show_fields,
    show_json,
    status,
)
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import counted
from oomdp_lang.files import refuse_early
from oomdp_lang.methods.registry import AUTO, METHODS, RPI, SCRATCH

if TYPE_CHECKING:
    from oomdp_lang.spectral.taxonomy import Comparison

_ANSWERS = {True: "yes", False: "no", None: "cannot tell"}
_DOMINANCE = {
    "equal": "the signatures are equal",
    "target": "the target's signature dominates",
    "source": "the source's signature dominates",
    "neither": "neither signature dominates",
}
_LISTED_EIGENVALUES = 8


def compare(
    file: File,
    source: Annotated[str, Argument(metavar="SOURCE", help="The task to transfer from.")],
    target: Annotated[str, Argument(metavar="TARGET", help="The task to transfer to.")],
    target_file: Annotated[str | None, Option(metavar="FILE", help="The target's file, if another.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Replace a constant of the target.")
    ] = None,
    max_states: Annotated[int, Option(min=1, metavar="N", help="List no more states of a task.")] = 1_000_000,
    as_json: AsJson = False,
) -> None:
    """Tell how two tasks differ, and what can be transferred."""
    tasks = load_task(file, source, None), load_task(target_file or file, target, overrides)
    from oomdp_lang.spectral import taxonomy

    with status() as progress:
        found = taxonomy.compare(*tasks, max_states, progress)
    ends = [file, "--task", source], [target_file or file, "--task", target]
    ends[1].extend(word for text in overrides or () for word in ("--set", text))
    data, is_direct = found.to_json(), (target_file or file) == file and not overrides
    for name, kind in found.kinds.items():
        data["transfer"][name]["command"] = kind.method and _command(found, kind.method, *ends, is_direct)
    if as_json:
        show_json(data)
    else:
        _show_comparison(found, data)


def _command(found: "Comparison", method: str, source: list[str], target: list[str], is_direct: bool) -> str:
    """A source in another file, or one that the target's `--set` must not touch, goes by way of a saved file."""
    is_on_basis = METHODS[method].kind == "basis"
    suffix, steps, name = ".basis" if is_on_basis else ".policy", [], source[-1]
    if not is_direct:
        name = f"source{suffix}"
        making = ["oomdp", "basis", *source] if is_on_basis else ["oomdp-run", *source, "--method", AUTO.name]
        steps.append([*making, "--save", name])
    if "cross-domain" in found.situations:
        steps.append(["oomdp", "translate", name, "mapping.toml", *target, "--save", name := f"mapped{suffix}"])
    baseline = (RPI if is_on_basis else SCRATCH).name
    steps.append(["oomdp-run", *target, "--from", name, "--method", baseline, "--method", method])
    return " && ".join(map(shlex.join, steps))


def _show_comparison(found: "Comparison", data: dict[str, Any]) -> None:
    tasks = {"source": found.source, "target": found.target}
    sides = {side: f"{t.model.domain_name}, task {t.label}, signature {t.signature}" for side, t in tasks.items()}
    show_fields({**sides, "dominance": _DOMINANCE[found.dominance], "mappings": f"{found.mappings:,}"})
    show(f"\nsituations: {', '.join(found.situations) or 'none'}")
    show_fields({f"  {n}": f"{_ANSWERS[f.holds]}: {f.evidence} ({f.read_from})" for n, f in found.findings.items()})
    show("\ntransfer:")
    for name, kind in found.kinds.items():
        show(f"  {name}: {_ANSWERS[kind.applies]}, {kind.reason}")
        if kind.applies:
            show(f"    {data['transfer'][name]['command']}")


def basis(
    file: File,
    task: TaskName = None,
    overrides: Overrides = None,
    size: Annotated[int | None, Option(min=1, metavar="K", help="The number of functions.")] = None,
    walks: Annotated[int, Option(min=0, metavar="N", help="Random walks; 0 for the exact graph.")] = 0,
    walk_length: Annotated[int, Option(min=1, metavar="N", help="The most steps of a walk.")] = 150,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    max_states: MaxStates = limits.STATES,
    save: Annotated[Path | None, Option(metavar="BASIS", help="Save it; name the file *.basis.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find a task's proto-value functions."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang.spectral.basis import basis as find_basis
    from oomdp_lang.spectral.basis import check_name

    if save:
        check_name(save)
        refuse_early(save, overwrite)
    with status():
        found = find_basis(chosen, size, walks=walks, walk_length=walk_length, seed=seed, max_states=max_states)
        if save:
            found.save(save, overwrite)
    values = found.eigenvalues.tolist()
    counts = {"states": len(found.space), "edges": found.space.adjacency.nnz // 2, "functions": len(found)}
    if as_json:
        show_json({"task": chosen.label, **counts, "eigenvalues": values})
        return
    listed = ", ".join(f"{v:.4g}" for v in values[:_LISTED_EIGENVALUES]) + ", ..." * (len(values) > _LISTED_EIGENVALUES)
    show_fields({"task": chosen.label, **{name: f"{n:,}" for name, n in counts.items()}, "eigenvalues": listed})


def translate(
    saved: Annotated[Path, Argument(metavar="SAVED", help="A saved policy, or a *.basis file.")],
    mapping: Annotated[Path, Argument(metavar="MAPPING", help="A TOML file of classes, attributes and actions.")],
    file: File,
    save: Annotated[Path, Option(metavar="OUT", help="Where the target's policy or basis goes.")],
    task: TaskName = None,
    overrides: Overrides = None,
    max_states: MaxStates = limits.STATES,
    overwrite: Overwrite = False,
) -> None:
    """Carry a policy or a basis over to a task of another domain."""
    target = load_task(file, task, overrides)
    refuse_early(save, overwrite)
    from oomdp_lang.spectral import translating
    from oomdp_lang.spectral.basis import load_basis
    from oomdp_lang.values.storage import BASIS_SUFFIX, load_policy

    with status() as progress:
        is_basis = saved.suffix == BASIS_SUFFIX
        learned: Any = load_basis(saved) if is_basis else load_policy(saved)
        carried = translating.translate(learned, target, mapping, max_states=max_states, progress=progress)
        carried.save(save, overwrite)
    covered = len(carried.space if is_basis else carried.values.keys)
    show(f"wrote {save}, which covers {counted(covered, 'state')} of {target.label}")
