"""Fits in the user's own threads."""

import subprocess
import sys
import threading

from threadpoolctl import threadpool_info, threadpool_limits

from glmle.parallel import one_blas_thread

OUTLIVING = """
import threading
import numpy as np
import glmle

def fit():
    return glmle.Poisson(np.arange(40_000) % 7).fit(cov_type="HC0").bse[0]

def later(expected):
    threading.main_thread().join()
    print(fit() == expected)

threading.Thread(target=later, args=[fit()]).start()
"""


def test_a_fit_works_in_a_thread_that_outlives_the_main_one():
    assert subprocess.check_output([sys.executable, "-c", OUTLIVING], text=True).strip() == "True"


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each.get("threading_layer") == "pthreads"}


def test_the_last_thread_to_finish_restores_the_blas_setting():
    entered, may_leave = threading.Event(), threading.Event()

    def second_fit():
        with one_blas_thread:
            entered.set()
            may_leave.wait()

    before, second = blas_threads(), threading.Thread(target=second_fit)
    with one_blas_thread:
        second.start()
        entered.wait()
    meanwhile = blas_threads()
    may_leave.set()
    second.join()

    assert meanwhile <= {1} and blas_threads() == before


def test_a_limit_of_the_users_own_survives_a_fit():
    with threadpool_limits(1):
        with one_blas_thread:
            pass
        assert blas_threads() <= {1}
