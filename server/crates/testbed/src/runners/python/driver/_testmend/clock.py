"""Interrupts a test that takes too long, so that its stack is known and the other tests still run."""

from __future__ import annotations

import os
import signal
from types import FrameType
from typing import Callable

REPEAT_SECONDS = 0.5
MAX_INTERRUPTIONS = 4


class TimedOut(BaseException):
    """Not an `Exception`, which the code under test might catch."""


class Alarm:
    """A signal, because a watching thread would change what `fork` and `threading.enumerate` do.

    Where there is no such signal, or the project takes it over, testmend ends the silent process from outside.
    """

    def __init__(self, on_expiry: Callable[[FrameType | None], None]) -> None:
        self._on_expiry = on_expiry
        self._interruptions = 0
        self._armed = False
        # Taken now, before a test can replace them.
        self._set_timer = getattr(signal, "setitimer", None)
        self._get_handler, self._set_handler = signal.getsignal, signal.signal

    def start(self, seconds: float) -> None:
        if self._set_timer and self._get_handler(signal.SIGALRM) in (signal.SIG_DFL, self._ring):
            self._interruptions = 0
            self._armed = True
            self._set_handler(signal.SIGALRM, self._ring)
            self._set_timer(signal.ITIMER_REAL, min(max(seconds, 0.001), 1e8), REPEAT_SECONDS)

    def stop(self) -> None:
        if self._armed and self._set_timer:
            self._armed = False
            self._set_timer(signal.ITIMER_REAL, 0)

    def _ring(self, _: int, frame: FrameType | None) -> None:
        if not self._armed:
            return
        self._interruptions += 1
        if self._interruptions == 1:
            self._on_expiry(frame)
        if self._interruptions > MAX_INTERRUPTIONS:
            os._exit(1)
        raise TimedOut
