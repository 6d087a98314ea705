from primes import is_prime


def test_small_numbers():
    assert [number for number in range(12) if is_prime(number)] == [2, 3, 5, 7, 11]


def test_a_square():
    assert not is_prime(101 * 101)
