"""`voices="nearest"`: how far bystanders are turned down, and whether the caller is kept.

A caller speaks from the first sample, listens for 20 s and speaks again. A bystander, through a measured
room, talks all along or only from the caller's pause on. Half the callers are dry, and half have that room's
reverberation, 15 dB under their direct sound. Noise lies 30 dB under the caller.
"""

import argparse
import collections
import csv
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal
import soxr

import rtmask
from bench.systems import options_for
from rtmask.lab.corpus import RATE, load_folder
from rtmask.lab.mixing import excerpt

DOWN_DB = (10, 15, 20, 25)
SOFTER_DB, NOISE_DB, CALLER_DIRECT_DB = -10, -30, 15
SHORTEST_TURN_SECONDS, LONGEST_TURN_SECONDS, LISTENING_SECONDS = 2, 8, 20
SETTLING_SECONDS = 0.3  # The caller's own reverberation is not the bystander.
FRAME_SECONDS = 0.02
DIRECT_SAMPLES = RATE // 400
ACTIVE_RANGE_DB = 25  # The bystander talks in frames this close to their loudest.


class Cast(NamedTuple):
    caller: list  # Sentences.
    bystander: np.ndarray
    room: np.ndarray
    is_dry: bool
    noise: np.ndarray


def unit(audio):
    return audio / audio.std()


def through(audio, room):
    wet = scipy.signal.oaconvolve(audio, room)[: len(audio)]
    return wet * (audio.std() / wet.std())


def near(audio, cast):
    if cast.is_dry:
        return audio
    tail = (
        cast.room[DIRECT_SAMPLES:]
        * 10 ** (-CALLER_DIRECT_DB / 20)
        / np.linalg.norm(cast.room[DIRECT_SAMPLES:])
    )
    return through(audio, np.r_[1, np.zeros(DIRECT_SAMPLES), tail])


def trimmed(sentence):
    loud = np.flatnonzero(np.abs(sentence) > 0.1 * np.abs(sentence).max())
    return unit(sentence[loud[0] : loud[-1] + RATE // 10])


def turns(cast):
    """Two, of whole sentences."""
    sentences, made = itertools.cycle(cast.caller), [np.zeros(0), np.zeros(0)]
    for i in range(2):
        while len(made[i]) < SHORTEST_TURN_SECONDS * RATE:
            made[i] = np.r_[made[i], trimmed(next(sentences).samples), np.zeros(RATE // 10)]
    return [turn[: LONGEST_TURN_SECONDS * RATE] for turn in made]


def casts(arguments, keep=lambda name: True):
    rng, talkers = np.random.default_rng(0), collections.defaultdict(list)
    for sentence in load_folder(arguments.speech):
        talkers[sentence.name.split("_")[0]].append(sentence)
    callers = [name for name, sentences in talkers.items() if len(sentences) > 1 and keep(sentences[0].name)]
    rooms, noises = load_folder(arguments.rooms), load_folder(arguments.noise)
    for i in range(arguments.calls):
        caller = callers[i % len(callers)]
        other = rng.choice([name for name in talkers if name != caller])
        room = rooms[rng.integers(len(rooms))].samples
        yield Cast(
            [talkers[caller][j] for j in rng.permutation(len(talkers[caller]))],
            np.concatenate([unit(sentence.samples) for sentence in talkers[other]]),
            room[max(np.abs(room).argmax() - RATE // 1000, 0) :],
            rng.random() < 0.5,
            unit(excerpt(noises[rng.integers(len(noises))].samples, 60 * RATE, rng)),
        )


def bystander(cast, samples, start, stop, down_db):
    voice = np.pad(np.resize(cast.bystander, stop - start), (start, samples - stop))
    return through(voice, cast.room) * 10 ** (-down_db / 20)


def mixed(cast, *voices):
    return (0.03 * (sum(voices) + cast.noise[: len(voices[0])] * 10 ** (NOISE_DB / 20))).astype(np.float32)


def run(system, noisy, rate):
    """The output in line with the input, and every 20 ms whether there is a voice."""
    stream, blocks, is_voice = rtmask.Stream(rate, **options_for(system)), [], []
    audio, size = soxr.resample(np.pad(noisy, (0, RATE // 5)), RATE, rate), round(FRAME_SECONDS * rate)
    for first in range(0, len(audio), size):
        blocks.append(stream.process(audio[first : first + size]))
        is_voice.append(stream.speech_probability > 0.5)
    out = np.concatenate(blocks)[stream.delay :]
    return soxr.resample(out, rate, RATE)[: len(noisy)], np.array(is_voice[1:])


def lost_db(out, caller, part, rate):
    """By the output's projection on the caller, so that what is left of a bystander cannot make up for it."""
    caller = 0.03 * soxr.resample(soxr.resample(caller, RATE, rate), rate, RATE)[: len(out)][part]
    return -20 * np.log10(max(out[part][: len(caller)] @ caller / (caller @ caller), 1e-3))


def down_db_of(out, noisy, part):
    return 20 * np.log10(noisy[part].std() / out[part].std())


def measure(system, cast, number, rate):
    """(table, row, value) for one cast's calls. `number` goes through the cases in turn."""
    (first, second), frame = turns(cast), round(FRAME_SECONDS * RATE)
    listening, settling = np.zeros(LISTENING_SECONDS * RATE), int(SETTLING_SECONDS * RATE)
    resumes = len(first) + len(listening)
    opening, again, samples = slice(len(first)), slice(resumes, None), resumes + len(second)
    pause = slice((len(first) + settling) // frame * frame, resumes // frame * frame)
    for case, down_db in enumerate(DOWN_DB, number):
        is_softer, talks_on, starts_early = (bool(case & bit) for bit in (1, 2, 4))
        caller = near(np.r_[first, listening, second * 10 ** (SOFTER_DB * is_softer / 20)], cast)
        start, stop = 0 if starts_early else len(first), samples if talks_on else resumes
        other = bystander(cast, samples, start, stop, down_db)
        out, is_voice = run(system, noisy := mixed(cast, caller, other), rate)
        power = np.square(other[pause]).reshape(-1, frame).mean(axis=1)
        talks = power > power.max() * 10 ** (-ACTIVE_RANGE_DB / 10)
        yield "down", f"{down_db} dB under the caller", down_db_of(out, noisy, pause)
        yield (
            "taken",
            f"{down_db} dB under the caller",
            is_voice[pause.start // frame :][: len(talks)][talks].mean(),
        )
        yield "lost", "first 0.5 s", lost_db(out, caller, slice(RATE // 2), rate)
        yield "lost", "first turn", lost_db(out, caller, opening, rate)
        row = "after listening" + ", softer" * is_softer + ", talked over" * talks_on
        yield "lost", row, lost_db(out, caller, again, rate)

    dry = np.r_[first, listening, second * 10 ** (SOFTER_DB / 20)]
    for row, caller in {"alone": near(dry, cast), "alone and far": through(dry, cast.room)}.items():
        out = run(system, mixed(cast, caller), rate)[0]
        yield "lost", row, lost_db(out, caller, opening, rate)
        yield "lost", f"{row}, then softer", lost_db(out, caller, again, rate)

    # The bystander has the call to themselves for 5 s, and is the nearest voice until then.
    caller = near(np.r_[np.zeros(5 * RATE), first, listening], cast)
    noisy = mixed(cast, caller, bystander(cast, len(caller), 0, len(caller), DOWN_DB[number % len(DOWN_DB)]))
    out = run(system, noisy, rate)[0]
    yield "down", "who spoke first", down_db_of(out, noisy, slice(settling - len(listening), None))
    yield "lost", "who spoke second", lost_db(out, caller, slice(None), rate)


def levels(arguments):
    all_casts = list(casts(arguments))
    for system in arguments.systems:
        tables = collections.defaultdict(lambda: collections.defaultdict(list))
        for number, cast in enumerate(all_casts):
            for table, row, value in measure(system, cast, number, arguments.rate):
                tables[table][row].append(value)
        print(f"{system}\n  bystander: median and least dB down, calls over 20 dB, % taken for speech")
        for row, values in tables["down"].items():
            taken = f"{100 * np.mean(shares):6.1f}" if (shares := tables["taken"][row]) else ""
            print(summary(row, values, min(values), np.greater(values, 20)), taken)
        print("  caller: median and most dB lost, calls under 1 dB")
        for row, values in sorted(tables["lost"].items()):
            print(summary(row, values, max(values), np.less(values, 1)), flush=True)


def summary(row, values, worst, is_met):
    return f"    {row:38}{np.median(values):6.1f}{worst:6.1f}{is_met.sum():4} of {len(values)}"


def words(arguments):
    """Two sentences with 6 s between them, and a bystander all along."""
    import jiwer
    import torch
    import transformers

    from bench.recognition import MODEL

    with (arguments.speech / "TRANSCRIPTS.tsv").open(encoding="utf-8") as table:
        texts = {Path(row[0]).stem: row[-1] for row in csv.reader(table, delimiter="\t")}
    transformers.logging.set_verbosity_error()
    whisper = transformers.pipeline("automatic-speech-recognition", MODEL, dtype=torch.bfloat16, batch_size=4)
    normalise, calls, said = whisper.tokenizer.normalize, [], []
    for i, cast in enumerate(casts(arguments, texts.__contains__)):
        first, second = cast.caller[:2]
        caller = near(np.r_[unit(first.samples), np.zeros(6 * RATE), unit(second.samples)], cast)
        calls.append(mixed(cast, caller, bystander(cast, len(caller), 0, len(caller), DOWN_DB[i // 2 % 4])))
        said.append(normalise(f"{texts[first.name]} {texts[second.name]}"))
    for system in arguments.systems:
        heard = whisper(
            [run(system, call, arguments.rate)[0] for call in calls],
            generate_kwargs={"language": "en", "max_new_tokens": 80, "num_beams": 1},
        )
        errors = jiwer.process_words(said, [normalise(result["text"]) for result in heard])
        kinds = f"{errors.insertions} inserted, {errors.substitutions} wrong, {errors.deletions} missed"
        print(f"{system:10} {100 * errors.wer:5.1f} % of {sum(map(len, errors.references))} words: {kinds}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="sentences named TALKER_anything")
    parser.add_argument("noise", type=Path)
    parser.add_argument("rooms", type=Path, help="measured responses")
    parser.add_argument("systems", nargs="*", default=["net", "nearest"], help="or model files")
    parser.add_argument("--calls", type=int, default=24, help="pairs of talkers")
    parser.add_argument("--rate", type=int, default=RATE)
    parser.add_argument("--words", action="store_true", help="Whisper's word errors instead")
    arguments = parser.parse_args()
    (words if arguments.words else levels)(arguments)


if __name__ == "__main__":
    main()
