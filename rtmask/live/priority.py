"""Real-time priority for the threads that carry the sound, on Linux. Elsewhere PortAudio sees to it."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numba import types

from rtmask.kernels.jit import c_entry
from rtmask.kernels.memory import address_of

PRIORITY = 4  # Just under PulseAudio's own.
# How long a real-time thread may run without a break: until it is signalled, and until the process is killed.
# RealtimeKit serves only processes with such a limit.
SPIN_LIMITS_US = (20_000, 200_000)
ANSWER_SECONDS = 1

# From Linux's headers.
_SCHED_RESET_ON_FORK, _RLIMIT_RTTIME = 0x40000000, 15
_NO_PRIORITY, _LIMITS = np.zeros(1, np.intc), np.array(SPIN_LIMITS_US, np.uint64)
_set_scheduler = types.ExternalFunction("sched_setscheduler", types.intc(types.intc, types.intc, types.intp))
_set_limit = types.ExternalFunction("setrlimit", types.intc(types.intc, types.intp))


def step_down(signal_number: int) -> None:
    """SIGXCPU's handler. It runs on the thread that spins, as PortAudio's may while a server is slow."""
    # The kernel has raised the first limit past the second. Once this thread steps down, another may spin.
    _set_limit(_RLIMIT_RTTIME, address_of(_LIMITS))
    _set_scheduler(0, _SCHED_RESET_ON_FORK, address_of(_NO_PRIORITY))


@contextlib.contextmanager
def real_time_for_new_threads() -> Iterator[None]:
    """Threads that C libraries start within the block get real-time priority at its end, where they may."""
    if sys.platform != "linux":
        yield
        return
    import resource

    handler, before = c_entry(step_down, types.void(types.intc)), _foreign_threads()
    yield
    # A refusal, or a thread that has ended, leaves things as they are. The buffer then grows further.
    with contextlib.suppress(OSError, ValueError):
        threads = [tid for tid in _foreign_threads() - before if not os.sched_getparam(tid).sched_priority]
        ctypes.CDLL(None).signal(signal.SIGXCPU, ctypes.c_void_p(handler))
        resource.setrlimit(resource.RLIMIT_RTTIME, SPIN_LIMITS_US)  # PipeWire sets its own at each opening.
        try:
            for thread in threads:
                os.sched_setscheduler(thread, os.SCHED_RR | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
        except PermissionError:
            _ask_realtime_kit(threads)


def _foreign_threads() -> set[int]:
    all_threads = {int(path.name) for path in Path("/proc/self/task").glob("*")}
    return all_threads - {thread.native_id for thread in threading.enumerate()}


def _ask_realtime_kit(threads: list[int]) -> None:
    """The desktop's service that gives an ordinary user's sound threads this priority."""
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    kit = DBusAddress("/org/freedesktop/RealtimeKit1", *["org.freedesktop.RealtimeKit1"] * 2)
    with contextlib.suppress(RuntimeError), open_dbus_connection("SYSTEM") as bus:  # For an odd address.
        for thread in threads:
            request = new_method_call(kit, "MakeThreadRealtime", "tu", (thread, PRIORITY))
            bus.send_and_get_reply(request, timeout=ANSWER_SECONDS)
