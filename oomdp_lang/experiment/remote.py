"""A trial in another process, of this machine or of a cluster. What goes there and back is plain data."""

import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.pickling import packed
from oomdp_lang.experiment.trial import run_trial
from oomdp_lang.experiment.trial_files import trial_bytes

Message = tuple[str, dict[str, bytes], dict[str, bytes]]
"""A plan's JSON, its saved sources, and the pickles of the caller's functions."""


def sent(plan: Plan) -> Message:
    """What a worker needs."""
    functions = {name: packed(name, function) for name, function in plan.functions.items()}
    return json.dumps(plan.to_json()), dict(plan.saved), functions


def on_worker(
    message: Message, number: int, keeps_policies: bool, progress: Callable[[float], None] = lambda _: None
) -> bytes | str:
    """The file of a trial, or else its error."""
    text, saved, pickles = message
    functions = {name: partial(_call, data) for name, data in pickles.items()}
    try:
        plan = replace(Plan.of(json.loads(text), saved), functions=functions)
        return trial_bytes(run_trial(plan, number, keeps_policies, progress))
    except OomdpError as error:
        return str(error)


def _call(function: bytes, trial: Any) -> Any:
    """Each run has a fresh copy, so it does not matter which trials a worker had before."""
    return pickle.loads(function)(trial)
