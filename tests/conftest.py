import gc
import os

import pytest
from hypothesis import HealthCheck, settings

import oomdp_lang.cli  # noqa: F401  It makes the garbage collector run rarely.

# The workers fill the cores, so BLAS's own threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Modules and tests live to the end, so the collector need not look at them again."""
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Each worker starts on one stretch of the files, so that few kernels and fixtures are made twice."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None
