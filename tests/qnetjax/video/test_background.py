import threading

import pytest

from qnetjax.video.background import in_background


def test_calls_are_made_in_order_and_few_wait():
    done, behind = [], []
    with in_background() as later:
        for number in range(500):
            later(done.append, number)
            behind.append(number - len(done))
    assert done == list(range(500)) and max(behind) <= 32


def test_a_calls_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), in_background() as later:
        later(divmod, 1, 0)


def test_an_interrupt_leaves_no_thread_behind():
    threads = []
    with pytest.raises(KeyboardInterrupt), in_background() as later:
        started = threading.Event()
        later(lambda: (threads.append(threading.current_thread()), started.set()))
        started.wait()
        raise KeyboardInterrupt
    assert threads != [threading.current_thread()] and not threads[0].is_alive()
