"""The dense products that have more than one way of being computed."""

import numpy as np
import pytest

from glmle.algebra import tiled_products


@pytest.mark.parametrize("rows", [100, 512, 1_700])
@pytest.mark.parametrize("columns", [4, 8, 21])
def test_tiles_add_up_to_the_whole_product(rows, columns):
    rng = np.random.default_rng(0)
    left, right, weights = rng.normal(size=(columns, rows)), rng.normal(size=(11, rows)), rng.normal(size=rows)

    for other in (left, right):
        expected = np.einsum("in,n,jn->ij", left, weights, other)
        np.testing.assert_allclose(tiled_products(left, other, weights), expected, atol=1e-11)
