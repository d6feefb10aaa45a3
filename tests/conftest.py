import io
import os

import cloudpickle
import pytest
from catalogue import make_data

from glmle.design.dask_partitions import DaskPartitions

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def data():
    return make_data()


class TaskPickler(cloudpickle.Pickler):
    def reducer_override(self, value):
        assert not isinstance(value, DaskPartitions), "A task refers to a fit, a problem or a sample."
        return super().reducer_override(value)


@pytest.fixture(autouse=True)
def tasks_could_be_sent_to_workers(monkeypatch):
    """The local scheduler pickles nothing, so it would hide a task that carries every partition with it."""
    tasks = DaskPartitions._tasks

    def pickled_first(parts, function):
        TaskPickler(io.BytesIO()).dump((parts.steps, function))
        return tasks(parts, function)

    monkeypatch.setattr(DaskPartitions, "_tasks", pickled_first)
