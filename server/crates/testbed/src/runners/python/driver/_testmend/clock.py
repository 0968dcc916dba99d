"""Interrupts a test that takes too long, so that its stack is known and the other tests still run."""

from __future__ import annotations

import _thread
import os
import signal
import sys
from math import inf
from time import monotonic, sleep
from types import FrameType
from typing import Callable

REPEAT_SECONDS = 0.5
MAX_INTERRUPTIONS = 4


class TimedOut(BaseException):
    """Not an `Exception`, which the code under test might catch."""


if sys.platform == "win32":
    SIGNAL = signal.SIGBREAK

    class Timer:
        """There is no timer signal, so a thread raises another. `threading` does not know of this one."""

        def __init__(self) -> None:
            self._deadline = inf
            self._now, self._sleep, self._raise = monotonic, sleep, signal.raise_signal
            _thread.start_new_thread(self._watch, ())

        def set(self, seconds: float) -> None:
            self._deadline = self._now() + (seconds or inf)

        def _watch(self) -> None:
            while True:
                self._sleep(REPEAT_SECONDS)
                if self._now() > self._deadline:
                    self._raise(SIGNAL)

else:
    SIGNAL = signal.SIGALRM

    class Timer:
        """A signal, because a watching thread would change what `fork` does."""

        def __init__(self) -> None:
            self._set = signal.setitimer

        def set(self, seconds: float) -> None:
            self._set(signal.ITIMER_REAL, seconds, REPEAT_SECONDS if seconds else 0)


class Alarm:
    """Where the project takes the signal over, or the test does not heed it, testmend ends the silent process."""

    def __init__(self, on_expiry: Callable[[FrameType | None], None]) -> None:
        self._on_expiry = on_expiry
        self._interruptions = 0
        self._armed = False
        # Taken now, before a test can replace them.
        self._timer = Timer()
        self._get_handler, self._set_handler = signal.getsignal, signal.signal

    def start(self, seconds: float) -> None:
        if self._get_handler(SIGNAL) in (signal.SIG_DFL, self._ring):
            self._interruptions = 0
            self._armed = True
            self._set_handler(SIGNAL, self._ring)
            self._timer.set(min(max(seconds, 0.001), 1e8))

    def stop(self) -> None:
        if self._armed:
            self._armed = False
            self._timer.set(0)

    def _ring(self, _: int, frame: FrameType | None) -> None:
        if not self._armed:
            return
        self._interruptions += 1
        if self._interruptions == 1:
            self._on_expiry(frame)
        if self._interruptions > MAX_INTERRUPTIONS:
            os._exit(1)
        raise TimedOut
