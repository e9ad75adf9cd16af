"""The one device of the process, which is opened when it is first needed."""

import atexit
import os
import threading
import warnings

from . import _native
from ._errors import InterpreterWarning

_lock = threading.Lock()
_opened: _native.Device | None = None


def current() -> _native.Device:
    global _opened
    if _opened is None:
        with _lock:
            if _opened is None:
                opened = _native.Device(os.environ.get("KERNELINE_DEVICE") or None)
                if opened.missing is not None:
                    message = (
                        f"kernels run in the interpreter, which is slow: {opened.missing}. "
                        "Install a GL driver, or set KERNELINE_DEVICE=interpreter"
                    )
                    warnings.warn(message, InterpreterWarning, stacklevel=2)
                _opened = opened
    return _opened


def device() -> str:
    """The driver's name for the device that runs kernels, or `"interpreter"`."""
    return current().renderer or "interpreter"


def finish() -> None:
    """Waits until all launches have ended, and raises the first failure among them."""
    current().finish()


@atexit.register
def _close() -> None:
    if _opened is not None:
        _opened.close()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _opened is not None:
        _opened.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
