import numpy as np
import pytest

from cbct2ct.train.data import findings, variation


@pytest.mark.parametrize("seed", range(8))
def test_a_slab_is_a_flat_cut_through_the_ct(seed):
    """In a CT whose value is its slice's number, a tilted cut rises evenly from row to row."""
    ct = np.arange(4000, dtype=np.int16)[:, None, None] + np.zeros((1, 32, 4), np.int16)
    slab = variation.cut_slab(ct, 5, 2, 1 / 3, np.random.default_rng(seed))
    assert np.diff(slab, axis=0) == pytest.approx(2, abs=1e-2)
    assert np.diff(slab, 2, axis=1) == pytest.approx(0, abs=1e-2)


def test_a_slab_can_be_cut_from_a_single_slice():
    assert (variation.cut_slab(np.full((1, 8, 8), 40, np.int16), 5, 1, 1.0, np.random.default_rng(0)) == 40).all()


def test_faint_lesions_lie_where_their_shares_say():
    hu = np.full((5, variation.SIZE, variation.SIZE), 40, np.float32)
    shares = findings.add_faint_lesions(hu, np.random.default_rng(0))
    assert ((hu != 40) <= (shares > 0)).all()
    assert 25 <= np.median(np.abs(hu - 40)[shares == 1]) <= 80
