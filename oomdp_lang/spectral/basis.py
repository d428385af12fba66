"""A basis of functions over a task's states, and its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oomdp_lang import archive, limits
from oomdp_lang.arguments import as_path
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.files import writing
from oomdp_lang.methods.registry import checked_parameters
from oomdp_lang.native.index import MISSING
from oomdp_lang.runtime.compiled import Seed
from oomdp_lang.runtime.rows import keys_of
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.eigen import proto_value_functions
from oomdp_lang.spectral.samples import Space, adjacency_of, collect
from oomdp_lang.values.storage import BASIS_SUFFIX, checked_states, task_header, task_of_header
from oomdp_lang.version import __version__

VERSION = 2
"""It adds states that leave out the fixed data which they share. Any others are written as version 1."""
WALK_LENGTH = 150
_USUAL_SIZE, _USUAL_WEIGHTS = 200, 3000
_WORKING_COPIES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Basis:
    """Functions over the states of a task. `basis` and `load_basis` make one."""

    space: Space
    functions: np.ndarray
    """By state and function, the smoothest first."""
    eigenvalues: np.ndarray
    """Those of the normalized Laplacian. A basis that was carried over from another task has none."""
    name: str

    @property
    def task(self) -> Task:
        """The task whose states it covers."""
        return self.space.task

    def __len__(self) -> int:
        return self.functions.shape[1]

    def __call__(self, state: State) -> np.ndarray | None:
        """The value of each function in a state, or None where the basis does not cover it."""
        row = self.space.find(self.task.own(state).array[None])[0]
        return None if row == MISSING else self.functions[row]

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes the basis with its graph and the text of its domain, so that `load_basis` needs nothing else."""
        check_name(as_path(path))
        with writing(Path(path), overwrite) as file:
            file.write(basis_bytes(self))

    def __repr__(self) -> str:
        return f"Basis({self.task}, {counted(len(self), 'function')} on {counted(len(self.space), 'state')})"


def check_name(path: Path) -> None:
    """Refuses a name under which a basis would be taken for a policy."""
    if path.suffix != BASIS_SUFFIX:
        raise OomdpError(f"`{path}` must end in {BASIS_SUFFIX}, by which it is told from a policy")


def basis(
    task: Task,
    size: int | None = None,
    *,
    walks: int = 0,
    walk_length: int = WALK_LENGTH,
    seed: Seed = None,
    max_states: int = limits.STATES,
) -> Basis:
    """The proto-value functions of a task's exact state graph, or of the graph that random walks find."""
    checked_parameters({"basis_size": size, "walks": walks, "walk_length": walk_length})
    space = collect(task, int(walks or 0), int(walk_length or WALK_LENGTH), seed, max_states)
    return basis_of(space, int(size or usual_size(space)))


def basis_of(space: Space, size: int) -> Basis:
    """The smoothest functions of a space's graph."""
    if _WORKING_COPIES * 8 * len(space) * min(size, len(space)) > limits.TABLE_BYTES:
        raise OomdpError(f"{size:,} functions on {len(space):,} states pass the limit on a table's memory; take fewer")
    eigenvalues, functions = proto_value_functions(space.adjacency, size)
    return Basis(space, functions, eigenvalues, space.task.label)


def usual_size(space: Space) -> int:
    """All the functions where LSPI is quick with them."""
    affordable = max(1, _USUAL_WEIGHTS // max(1, space.task.action_count))
    return len(space) if len(space) <= affordable else min(_USUAL_SIZE, affordable)


def basis_bytes(kept: Basis) -> bytes:
    """The contents of a basis's file."""
    edges = kept.space.adjacency.tocoo()
    arrays = {
        "states": kept.space.states,
        "edges": np.array(edges.coords)[:, edges.row < edges.col],
        "functions": kept.functions,
        "eigenvalues": kept.eigenvalues,
    }
    version = VERSION if kept.task.layout.shared else 1
    return archive.pack("basis", version, {"written_by": __version__} | task_header(kept.task), arrays)


def load_basis(path: str | Path) -> Basis:
    """The basis in a file, with its task and graph. Loading runs no code from the file."""
    return basis_of_bytes(archive.read_bytes(as_path(path)), str(path))


def basis_of_bytes(data: bytes, name: str) -> Basis:
    """The basis in the contents of a file of that name."""
    with archive.unpack(data, "basis", VERSION, name) as (header, arrays):
        task, functions = task_of_header(header, name), arrays["functions"].astype(np.float64)
        if functions.ndim != 2 or not functions.size or not np.isfinite(functions).all():
            raise ValueError("its functions are not a table of numbers")
        keys = keys_of(task, checked_states(task, arrays["states"], len(functions)))
        if len(np.unique(keys, axis=0)) < len(keys):
            raise ValueError("it lists a state twice")
        starts, ends = arrays["edges"].astype(np.int64, casting="safe")
        space = Space(task, keys, adjacency_of(starts, ends, len(keys)))
        return Basis(
            space, functions, arrays["eigenvalues"].astype(np.float64), Path(name).name.removesuffix(BASIS_SUFFIX)
        )
