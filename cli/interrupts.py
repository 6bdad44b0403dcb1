"""Ctrl-C ends the program soon and quietly, whatever it is doing."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

INTERRUPTED = 128 + signal.SIGINT
GRACE_SECONDS = 1.0
"""For unfinished files to be removed and workers stopped."""
_SHOW_CURSOR = b"\x1b[?25h\n"
"""A progress bar hides it."""


def _leave_after_grace(alarm: socket.socket) -> None:
    """Python runs a signal's handler only between calls into C, and one product or one compilation can be long."""
    while alarm.recv(1)[0] != signal.SIGINT:
        pass
    time.sleep(GRACE_SECONDS)
    if multiprocessing := sys.modules.get("multiprocessing.process"):
        for worker in multiprocessing.active_children():
            with suppress(OSError, ValueError):
                worker.terminate()
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)
    os._exit(INTERRUPTED)


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """For a whole program. The first Ctrl-C raises KeyboardInterrupt, and no later one disturbs the tidying up."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python's helper processes get these options. They free the locks of workers that were cut off, and would say so.
    sys.warnoptions.append("ignore:resource_tracker")
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        if not pressed.is_set():
            pressed.set()
            # Libraries would report the exception from their finalisers, callbacks and threads.
            sys.unraisablehook, threading.excepthook = lambda _: None, lambda _: None
            logging.captureWarnings(True)
            logging.disable()
            raise KeyboardInterrupt

    alarm, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_leave_after_grace, args=(alarm,), daemon=True).start()
    try:
        signal.signal(signal.SIGINT, interrupt)
        yield
    finally:
        # An import or a compiler may have turned the interruption into an error of its own.
        if pressed.is_set():
            raise SystemExit(INTERRUPTED)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
