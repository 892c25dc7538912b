import threading
import time

import pytest

from cluster_tune.side_by_side import side_by_side


def test_slow_calls_move_to_threads_and_keep_their_order():
    def slow(n):
        time.sleep(0.002)
        return n, threading.get_ident()

    numbers, threads = zip(*side_by_side(slow, range(300)), strict=True)
    assert numbers == tuple(range(300)) and len(set(threads)) > 2


def test_the_first_error_is_raised():
    def failing(n):
        time.sleep(0.002)
        if n in (52, 60):
            raise ValueError(n)

    with pytest.raises(ValueError, match="52"):
        side_by_side(failing, range(200))
