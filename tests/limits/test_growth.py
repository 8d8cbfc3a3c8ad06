import pytest

from bench.growth import Cost, grows_too_fast


@pytest.mark.parametrize(
    ("large", "is_too_fast"), [(Cost(11, 110), False), (Cost(100, 100), True), (Cost(10, 1000), True)]
)
def test_the_benchmark_tells_linear_growth_from_quadratic(large, is_too_fast):
    assert grows_too_fast(Cost(1, 10), large) is is_too_fast
