import os
import shutil
import subprocess
import sys
import threading

import pytest

from rtmask.live import priority

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PortAudio sets the priority")

# Two C threads get their priority, and then each spins for far longer than the kernel allows such a thread.
SPINNING = """
import ctypes, os, threading, time, numba, numpy as np
from rtmask.live.priority import _foreign_threads, real_time_for_new_threads

libc, go = ctypes.CDLL(None), np.zeros(1, np.intc)
sleep, clock = libc.usleep, libc.clock
sleep.argtypes, clock.argtypes, clock.restype = [ctypes.c_int], [], ctypes.c_long

@numba.cfunc("void(voidptr)")
def spin(flag):
    while not numba.carray(flag, 1, np.intc)[0]:
        sleep(1000)
    while True:
        clock()

before = _foreign_threads()
with real_time_for_new_threads():
    for _ in range(2):
        addresses = map(ctypes.c_void_p, (spin.address, go.ctypes.data))
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, *addresses)
    (python_thread := threading.Thread(target=time.sleep, args=[99], daemon=True)).start()
threads = [*(_foreign_threads() - before), python_thread.native_id, 0]
print(*(os.sched_getparam(thread).sched_priority for thread in threads), flush=True)
go[0], end = 1, time.process_time() + 0.6
while time.process_time() < end:
    time.sleep(0.01)
print(*(os.sched_getparam(thread).sched_priority for thread in threads), flush=True)
os._exit(0)
"""


def test_only_a_librarys_threads_get_the_priority_and_one_that_spins_loses_it_and_is_not_killed():
    if subprocess.run(["chrt", "--rr", str(priority.PRIORITY), "true"], capture_output=True).returncode:
        pytest.skip("needs the right to real-time priority")
    assert subprocess.check_output([sys.executable, "-c", SPINNING], text=True) == "4 4 0 0\n0 0 0 0\n"


@pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="needs dbus-daemon")
def test_realtime_kit_is_asked_for_each_thread_and_its_absence_is_no_error(monkeypatch):
    from jeepney import HeaderFields, MessageType, message_bus, new_method_return
    from jeepney.io.blocking import open_dbus_connection

    def serve():
        while len(requests) < 2:
            if (call := kit.receive(timeout=100)).header.message_type == MessageType.method_call:
                fields = (
                    HeaderFields.path,
                    HeaderFields.interface,
                    HeaderFields.member,
                    HeaderFields.signature,
                )
                requests.append((*(call.header.fields[field] for field in fields), call.body))
                kit.send(new_method_return(call))

    command, requests = ["dbus-daemon", "--session", "--print-address"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
        try:
            monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", bus.stdout.readline().strip())
            monkeypatch.setattr(priority, "ANSWER_SECONDS", 100)
            priority._ask_realtime_kit([os.getpid()])
            with open_dbus_connection("SYSTEM") as kit:
                kit.send_and_get_reply(message_bus.RequestName("org.freedesktop.RealtimeKit1"))
                threading.Thread(target=serve, daemon=True).start()
                priority._ask_realtime_kit([11, 12])
        finally:
            bus.kill()
    method = "/org/freedesktop/RealtimeKit1", "org.freedesktop.RealtimeKit1", "MakeThreadRealtime", "tu"
    assert requests == [(*method, (11, 4)), (*method, (12, 4))]
