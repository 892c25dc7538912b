import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster_tune.execution.dask import Interruptions
from cluster_tune.execution.slurm.allocation import expand_counts


@pytest.fixture(autouse=True)
def usual_handlers():
    """A suite that runs in the background inherits ignored signals."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    previous = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_asks_for_a_stop(number):
    before = signal.getsignal(number)
    with Interruptions() as interruptions:
        assert (interruptions.reason, interruptions.exit_status) == (None, 0)
        signal.raise_signal(number)
    assert interruptions.reason
    assert interruptions.exit_status == 128 + number
    assert signal.getsignal(number) == before
    assert interruptions.carry_on(True, "cluster-tune run x") == "To carry on: cluster-tune run x"


def test_a_second_ctrl_c_does_not_wait():
    with Interruptions():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_nohup_is_respected():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with Interruptions() as interruptions:
        signal.raise_signal(signal.SIGHUP)
    assert interruptions.reason is None


def test_another_thread_leaves_signals_alone():
    def handler_inside():
        with Interruptions():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as threads:
        assert threads.submit(handler_inside).result() is signal.default_int_handler


def test_slurms_notations():
    assert expand_counts("24(x2),8,1(x3)") == [24, 24, 8, 1, 1, 1]
