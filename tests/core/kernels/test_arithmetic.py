import numpy as np

from terraburn.core.kernels import arithmetic

ASCENDING = np.array([-np.inf, -1e308, -1.0, -5e-324, 0.0, 5e-324, 0.1, 1.0, 1e308, np.inf])


def test_ordinals_sort_as_floats_do_and_lead_back_to_them():
    ordinals = arithmetic.ordinals(ASCENDING)
    assert (ordinals[1:] > ordinals[:-1]).all()
    assert np.array_equal(arithmetic.from_ordinals(ordinals), ASCENDING)
    assert [arithmetic.ordinal_of(value) for value in ASCENDING] == ordinals.tolist()


def test_neighbouring_floats_have_neighbouring_ordinals():
    values = ASCENDING[:-1]
    assert np.array_equal(arithmetic.ordinals(np.nextafter(values, np.inf)), arithmetic.ordinals(values) + 1)


def test_both_zeros_are_one_value():
    assert arithmetic.ordinals(np.array([-0.0, 0.0])).tolist() == [0, 0]
    assert arithmetic.ordinal_of(-0.0) == 0
    assert arithmetic.without_negative_zero(np.array([-0.0, -1], "f4")).tobytes() == np.array([0, -1], "f4").tobytes()
