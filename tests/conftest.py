import os

import cloudpickle
import pytest
from catalogue import make_data

from glmle.design.dask_partitions import DaskPartitions

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def data():
    return make_data()


@pytest.fixture(autouse=True)
def tasks_could_be_sent_to_workers(monkeypatch):
    """The local scheduler pickles nothing, so it would let a task hold the sample that it is part of."""
    tasks = DaskPartitions._tasks

    def pickled_first(parts, function):
        cloudpickle.dumps((parts.steps, function))
        return tasks(parts, function)

    monkeypatch.setattr(DaskPartitions, "_tasks", pickled_first)
