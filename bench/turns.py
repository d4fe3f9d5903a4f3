"""`stream.speaking` beside Silero's detector: false starts, missed words, and how late turns are.

Sentences and single words are mixed with every noise at 0 to 20 dB, with noise alone before and after.
A word is a stretch of the clean sentence, of 0.1 s or more, that stays within 25 dB of its loudest.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.ndimage
import soxr

import rtmask
from bench.peers import Silero
from bench.systems import options_for
from rtmask.integrations.call import listen
from rtmask.lab.corpus import RATE, Recording, load_folder
from rtmask.lab.mixing import excerpt, noise_gain

SNRS_DB = (0, 5, 10, 20)
LEAD_S, TAIL_S = 1.5, 1.0
STEP_S = 0.016
GRACE_S = 0.25  # A word counts as heard if the detector is on by this long after its end.
SETTLING_S = 0.3  # Silero often takes its first moments for speech. Starts in these count for no one.
LEVELS_DB = (-45, -35, -25)  # Of a noise alone, to full scale. Silero's answers depend on the level.
WITH_VOICES = ("cafe", "office", "street", "train")
# The probability that starts a turn, that which keeps it, and the windows of 32 ms that start and end it.
SILERO_RULES = {
    "Silero's own": (0.5, 0.35, 1, 5),  # VADIterator
    "Silero in LiveKit": (0.5, 0.35, 2, 8),
    "Silero in pipecat": (0.7, 0.7, 6, 6),
}


def words_in(speech):
    """Their starts and ends, in samples."""
    power = scipy.ndimage.uniform_filter1d(np.square(speech, dtype=float), RATE // 50)
    stretches = scipy.ndimage.find_objects(scipy.ndimage.label(power > power.max() * 10**-2.5)[0])
    return [(s.start, s.stop) for (s,) in stretches if s.stop - s.start >= RATE // 10]


def single_words(sentences):
    """Those of 0.2 to 0.5 s, as short as a "yes"."""
    for sentence in sentences:
        for start, stop in words_in(sentence.samples):
            if 0.2 <= (stop - start) / RATE <= 0.5:
                yield Recording(sentence.name, sentence.samples[start:stop])


def scenes(talks, noises, each):
    """Each mixture, with its words in seconds."""
    rng, lead, tail = np.random.default_rng(0), round(LEAD_S * RATE), round(TAIL_S * RATE)
    for noise in noises:
        for snr_db in SNRS_DB:
            for index in rng.choice(len(talks), each):
                talk = talks[index].samples
                stretch = excerpt(noise.samples, lead + len(talk) + tail, rng)
                stretch = stretch * noise_gain(np.resize(talk, len(stretch)), stretch, snr_db)
                yield np.pad(talk, (lead, tail)) + stretch, np.array(words_in(talk)) / RATE + LEAD_S


def material(sentences, noises, each):
    """Noises alone, and scenes with sentences and with single words."""
    alone = [
        noise.samples * np.float32(10 ** (level_db / 20) / noise.samples.std())
        for noise in noises
        if noise.name not in WITH_VOICES
        for level_db in LEVELS_DB
    ]
    return (
        alone,
        list(scenes(sentences, noises, each)),
        list(scenes(list(single_words(sentences)), noises, each)),
    )


def in_blocks(audio, samples):
    return audio[: len(audio) // samples * samples].reshape(-1, samples)


def silero_probabilities(audio, rate):
    detector = Silero(rate)
    return np.array([detector.process(block) for block in in_blocks(audio, detector.hop)])


def by_rule(probabilities, start, keep, start_windows, end_windows):
    speaking, against, decisions = False, 0, [False]
    for probability in probabilities:
        against = against + 1 if (probability < keep if speaking else probability >= start) else 0
        if against == (end_windows if speaking else start_windows):
            speaking, against = not speaking, 0
        decisions += [speaking] * 2
    return np.array(decisions[:-1])


def our_speaking(audio, rate, name):
    stream, decisions = rtmask.Stream(rate, **options_for(name)), []
    for block in in_blocks(audio, round(STEP_S * rate)):
        stream.process(block)
        decisions.append(stream.speaking)
    return np.array(decisions)


def in_pipecat(audio, rate, name):
    """pipecat's rule, with `VoiceDetector`'s defaults, on what the filter hears in frames of 20 ms."""
    stream = rtmask.Stream(rate, **options_for(name))
    confidences = np.concatenate([listen(stream, frame)[1] for frame in in_blocks(audio, rate // 50)])
    return by_rule(in_blocks(confidences, round(2 * STEP_S * rate)).max(axis=1), 0.7, 0.7, 5, 6)


def starts_in(speaking):
    return np.count_nonzero((np.diff(speaking, prepend=False) & speaking)[round(SETTLING_S / STEP_S) :])


def scores(decided, sets):
    """`decided` has the shape of `sets`, and holds what was known at the end of each 16 ms."""
    alone, sentences, singles = decided
    missed, starts, ends, turns = ([], []), [], [], []
    for kind, (decisions, mixtures) in enumerate(zip((sentences, singles), sets[1:], strict=True)):
        for speaking, (_, words) in zip(decisions, mixtures, strict=True):
            on_s = (np.flatnonzero(speaking) + 1) * STEP_S
            missed[kind].extend(not np.any((on_s > a) & (on_s < b + GRACE_S)) for a, b in words)
            if kind == 0 and len(on_s := on_s[on_s > words[0, 0]]):
                starts.append(on_s[0] - words[0, 0])
                ends.append(on_s[-1] + STEP_S - words[-1, 1])
                turns.append(starts_in(speaking))
    return {
        "false starts a minute": sum(map(starts_in, alone)) / sum(map(len, alone)) * 60 / STEP_S,
        "% early": 100
        * np.mean([starts_in(s[: round((LEAD_S - 0.1) / STEP_S)]) > 0 for s in (*sentences, *singles)]),
        "% words missed": 100 * np.mean(missed[0]),
        "% single words": 100 * np.mean(missed[1]),
        "start, ms": 1000 * np.median(starts),
        "90th percentile": 1000 * np.percentile(starts, 90),
        "end, ms": 1000 * np.median(ends),
        "turns a sentence": np.mean(turns),
    }


def over(sets, rate, detect, *arguments):
    signals = sets[0], *([audio for audio, _ in mixtures] for mixtures in sets[1:])
    return [
        [detect(soxr.resample(audio, RATE, rate), rate, *arguments) for audio in kind] for kind in signals
    ]


def print_row(name, row):
    print(f"{name:20}", *(f"{value:{len(title) + 1}.1f}" for title, value in row.items()), flush=True)


def compare(sets, rate, systems):
    heard = over(sets, rate, silero_probabilities)
    rows = {
        name: scores([[by_rule(p, *rule) for p in kind] for kind in heard], sets)
        for name, rule in SILERO_RULES.items()
    }
    for name in systems:
        rows[name] = scores(over(sets, rate, our_speaking, name), sets)
        rows[f"{name} in pipecat"] = scores(over(sets, rate, in_pipecat, name), sets)
    print(f"{f'{rate} Hz':20}", *(f" {title}" for title in rows["Silero's own"]))
    for name, row in rows.items():
        print_row(name, row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with speech/test and noise/test")
    parser.add_argument("systems", nargs="*", default=["net"], help="estimators, model files or nearest")
    parser.add_argument("--part", default="test", help="valid, to choose constants")
    parser.add_argument("--each", type=int, default=6, help="sentences and words for each noise and SNR")
    arguments = parser.parse_args()
    folders = (load_folder(arguments.corpus / kind / arguments.part) for kind in ("speech", "noise"))
    sets = material(*folders, arguments.each)
    print(
        f"{sum(map(len, sets[0])) / RATE / 60:.0f} minutes of noise, {len(sets[1])} sentences, as many words"
    )
    for rate in (16000, 8000):
        compare(sets, rate, arguments.systems)


if __name__ == "__main__":
    main()
