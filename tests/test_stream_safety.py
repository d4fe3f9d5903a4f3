"""No use of a stream corrupts memory, hangs, or is silently ignored."""

import copy
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import rtmask
from rtmask import sealing
from rtmask import stream as stream_module
from tests.signals import RATE, level_db, noise, noisy

USES = {
    "process": lambda stream: stream.process(np.zeros(160, np.float32)),
    "flush": rtmask.Stream.flush,
    "reset": rtmask.Stream.reset,
    "pickle": pickle.dumps,
    "copy": copy.copy,
}


class SlowBlock:
    """Keeps its thread inside `process` until it is let go."""

    def __init__(self):
        self.entered, self.let_go = threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.entered.set()
        self.let_go.wait(60)
        return np.zeros(160, np.float32)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_second_thread_is_refused_until_the_first_has_left(use):
    stream, block = rtmask.Stream(RATE), SlowBlock()
    (first := threading.Thread(target=stream.process, args=(block,))).start()
    block.entered.wait(60)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="another thread"):
            use(stream)
    block.let_go.set()
    first.join()
    use(stream)


def test_threads_that_collide_leave_the_stream_whole():
    stream, block, done, refusals = rtmask.Stream(RATE), noisy(0.5), [], []

    def work():
        while len(refusals) < 100 or len(done) < 20:
            try:
                done.append(stream.process(block))
            except RuntimeError as error:
                refusals.append(error)
                time.sleep(0)

    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    alone = rtmask.Stream(RATE)
    for _ in done:
        alone.process(block)
    np.testing.assert_array_equal(stream.process(block), alone.process(block))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_independent(duplicate):
    audio, stream = noisy(1), rtmask.Stream(RATE)
    stream.process(audio[:7001])
    twin = duplicate(stream)
    expected = stream.process(audio[7001:])
    del stream
    np.testing.assert_array_equal(twin.process(audio[7001:]), expected)


def test_a_pickle_with_a_bit_flipped_is_refused():
    audio, stream = noisy(1), rtmask.Stream(RATE)
    stream.process(audio[:7001])
    saved, payload = pickle.dumps(stream), stream.__getstate__()[-1]
    start = len(saved) - len(payload)  # A little after the payload's start.
    for byte in np.random.default_rng(0).integers(start, len(payload), 300):
        damaged = bytearray(saved)
        damaged[byte] ^= 1 << byte % 8
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(damaged)


@pytest.mark.parametrize(
    ("owner", "name", "value"), [(rtmask, "__version__", "0.0.9"), (stream_module, "STATE", np.dtype("i8"))]
)
def test_a_pickle_from_another_version_is_refused(monkeypatch, owner, name, value):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        saved = pickle.dumps(rtmask.Stream(RATE))
    with pytest.raises(ValueError, match=f"not from rtmask {rtmask.__version__}"):
        pickle.loads(saved)


def test_an_unsealed_state_is_refused():
    with pytest.raises(ValueError, match="not from rtmask"):
        sealing.unseal((object(), np.dtype("f4"), 1), "")


def test_a_stream_cannot_be_set_up_again_under_a_running_kernel():
    with pytest.raises(RuntimeError, match="only once"):
        rtmask.Stream(RATE).__init__(RATE, 2)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer of CPU time")
@pytest.mark.parametrize(
    "work",
    [
        rtmask.enhance,
        rtmask.estimate_mask,
        lambda x, rate, **options: rtmask.Stream(rate, **options).process(x),
    ],
    ids=["enhance", "estimate_mask", "process"],
)
def test_ctrl_c_does_not_wait_for_the_end_of_a_long_recording(work):
    audio = np.resize(noisy(5), 20 * 60 * RATE)  # Many seconds of work.
    work(audio[:RATE], RATE, estimator="svm")
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        started = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            work(audio, RATE, estimator="svm")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - started < 1


def test_max_attenuation_glides_to_a_new_value():
    audio, stream = noise(4 * RATE).reshape(4, RATE), rtmask.Stream(RATE)
    default = stream.max_attenuation
    stream.process(audio[0])
    stream.max_attenuation = 0
    out, late = stream.process(audio[1]), np.roll(audio, stream.delay)
    assert level_db(out[:256], late[1, :256]) < -6
    np.testing.assert_allclose(out[RATE // 2 :], late[1, RATE // 2 :], atol=1e-3)
    stream.max_attenuation = 8
    stream.process(audio[2])
    assert stream.max_attenuation == 8
    assert -8.01 < level_db(stream.process(audio[3]), late[3]) < -6.5
    stream.max_attenuation = None
    assert stream.max_attenuation == default


def test_a_pickle_carries_on_in_mid_glide():
    audio, stream = noise(2 * RATE), rtmask.Stream(RATE)
    stream.process(audio[:RATE])
    stream.max_attenuation = 3
    stream.process(audio[:300])
    twin = pickle.loads(pickle.dumps(stream))
    assert twin.max_attenuation == 3
    np.testing.assert_array_equal(twin.process(audio[RATE:]), stream.process(audio[RATE:]))


def test_what_cannot_be_set_is_an_error():
    stream = rtmask.Stream(RATE)
    for name in ("max_atenuation", "estimator", "rate"):
        with pytest.raises(AttributeError):
            setattr(stream, name, 12)
    for value in (-3, np.nan, "12"):
        with pytest.raises(ValueError, match="0 dB or more"):
            stream.max_attenuation = value


def test_bytes_name_the_fix_and_leave_the_stream_usable():
    stream = rtmask.Stream(RATE)
    with pytest.raises(ValueError, match=r"np\.frombuffer\(data, np\.int16\)"):
        stream.process(bytes(640))
    assert stream.process(np.frombuffer(bytes(641), np.int16, offset=1)).shape == (320,)
