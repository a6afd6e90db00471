"""A signal that comes by itself after a while, on any system."""

import ctypes
import signal
import sys

if sys.platform == "win32":
    ALARM, _kernel, _timers = signal.SIGBREAK, ctypes.WinDLL("kernel32"), []

    def set_alarm(seconds, interval=0):
        """A thread of the system's announces it without the GIL, as one does for Ctrl+C."""
        while _timers:
            _kernel.DeleteTimerQueueTimer(None, _timers.pop(), ctypes.c_void_p(-1))
        if seconds:
            _timers.append(ctypes.c_void_p())
            times = max(1, round(1000 * seconds)), round(1000 * interval)
            announce = ctypes.pythonapi.PyErr_SetInterruptEx
            assert _kernel.CreateTimerQueueTimer(ctypes.byref(_timers[0]), None, announce, int(ALARM), *times, 0)

else:
    ALARM = signal.SIGALRM

    def set_alarm(seconds, interval=0):
        signal.setitimer(signal.ITIMER_REAL, seconds, interval)
