import threading

from regstudio.session import gil_throttle
from regstudio.session.gil_throttle import GilThrottle


def test_worker_waits_until_the_gui_thread_responds(monkeypatch):
    monkeypatch.setattr(gil_throttle, "_OVERDUE_SECONDS", 0)
    monkeypatch.setattr(gil_throttle, "_MAX_WAIT_SECONDS", 60)
    throttle, calls = GilThrottle(), []
    throttle.post = calls.append
    throttle.yield_to_gui()
    # The GUI thread is never throttled.
    throttle.yield_to_gui()
    worker = threading.Thread(target=throttle.yield_to_gui, daemon=True)
    worker.start()
    worker.join(0.05)
    assert worker.is_alive() and len(calls) == 1
    calls[0]()
    worker.join(30)
    assert not worker.is_alive()


def test_wait_times_out_if_the_gui_thread_never_responds():
    throttle = GilThrottle()
    throttle.post = lambda callback: None
    worker = threading.Thread(target=lambda: [throttle.yield_to_gui() for _ in range(100_000)], daemon=True)
    worker.start()
    worker.join(30)
    assert not worker.is_alive()
