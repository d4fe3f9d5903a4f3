"""What users really bring: unusual voices, quiet rooms, the band above 8 kHz, and judges of sound."""

import argparse
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from bench.judges import NAMES, judge
from bench.results import record
from bench.systems import enhancer
from rtmask.lab.corpus import RATE, Recording, load_folder
from rtmask.lab.mixing import mix, mixtures
from rtmask.lab.scores import si_sdr, sound_scores

FULL_RATE = 48000
VOICE_DBFS, FLOOR_DBFS = -26, -61
TALKERS = 3
JUDGED_SECONDS = 9.5
JUDGED_SNRS_DB = (0, 10, 20, 30, 40)


def load(folder):
    """Each file below `folder`, by name, as mono at 48 kHz."""
    clips = {}
    for path in sorted(folder.rglob("*.flac")):
        audio, rate = soundfile.read(path, dtype="float32", always_2d=True)
        clips[path.relative_to(folder).with_suffix("").as_posix()] = soxr.resample(
            audio[:, 0], rate, FULL_RATE
        )
    return clips


def level_db(audio):
    return 10 * np.log10(np.mean(np.square(audio, dtype=float)) + 1e-30)


def at_level(audio, decibels):
    return audio * np.float32(10 ** ((decibels - level_db(audio)) / 20))


def pink(samples, seed=0):
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(samples))
    hertz = np.fft.rfftfreq(samples, 1 / FULL_RATE)
    return np.fft.irfft(spectrum / np.sqrt(np.maximum(hertz, 20)), samples).astype(np.float32)


def silence(seconds):
    return np.zeros(round(seconds * FULL_RATE), np.float32)


def voices(life, _):
    """Each clip follows 4 s of a talker and half a second's pause. The worst of three talkers counts."""
    talkers = [at_level(talker[: 4 * FULL_RATE], VOICE_DBFS) for talker in load(life / "speech").values()]
    talkers, clips = talkers[-2 :: -(len(talkers) // TALKERS)][:TALKERS], load(life / "voices")

    def loss_db(enhance, talker, clip, floor_dbfs):
        clean = np.concatenate([talker, silence(0.5), at_level(clip, VOICE_DBFS)])
        out = enhance(clean + at_level(pink(len(clean)), floor_dbfs), FULL_RATE)
        return VOICE_DBFS - level_db(out[-len(clip) :])

    def measure(enhance):
        losses = {
            name: max(loss_db(enhance, talker, clip, FLOOR_DBFS) for talker in talkers)
            for name, clip in clips.items()
        }
        whispers = [
            loss_db(enhance, talkers[0], clips[name], VOICE_DBFS - 5) for name in clips if "whisper" in name
        ]
        worst = max(losses, key=losses.get)
        return (
            f"{sum(loss > 3 for loss in losses.values())} of {len(losses)} clips lose over 3 dB; "
            f"the worst, {worst}, {losses[worst]:.1f}; "
            f"whispers 5 dB over the noise, at most {max(whispers):.1f}"
        )

    return measure


def pauses(life, _):
    """Sentences 1 s apart in pink noise. The middle half of each pause is measured."""
    sentences = [at_level(talker[: 4 * FULL_RATE], VOICE_DBFS) for talker in load(life / "speech").values()]
    clean = np.concatenate([part for sentence in sentences for part in (silence(1), sentence)])
    starts = np.cumsum([len(sentence) + FULL_RATE for sentence in sentences])[:-1]
    quiet = (starts[:, None] + np.arange(FULL_RATE // 4, 3 * FULL_RATE // 4)).ravel()

    def fall_db(enhance, snr_db):
        noisy = clean + at_level(pink(len(clean)), VOICE_DBFS - snr_db)
        return level_db(noisy[quiet]) - level_db(enhance(noisy, FULL_RATE)[quiet])

    return lambda enhance: ", ".join(
        f"{fall_db(enhance, snr):.1f} dB down at {snr} dB SNR" for snr in (30, 40)
    )


def upper(life, _):
    """SI-SDR above 8 kHz, for each talker in one noise at 5 and at 15 dB."""
    speech, noise = ([Recording(*item) for item in load(life / name).items()] for name in ("speech", "noise"))
    rng = np.random.default_rng(0)
    scenes = [mix(*pair, snr, rng, 1.5) for pair in zip(speech, itertools.cycle(noise)) for snr in (5, 15)]

    def treble(audio):
        return np.fft.irfft(
            np.fft.rfft(audio) * (np.fft.rfftfreq(len(audio), 1 / FULL_RATE) > 8000), len(audio)
        )

    def measure(enhance):
        scores = [si_sdr(treble(s.speech), treble(enhance(s.noisy, FULL_RATE))) for s in scenes]
        return f"{np.mean(scores):.2f} dB"

    return measure


def clean(_, corpus):
    """Sentences with no noise, whole and cut to start on their loudest sample."""
    sentences = [sentence.samples for sentence in load_folder(corpus / "speech/test")]
    cuts = [sentence[np.abs(sentence[: -RATE // 2]).argmax() :][: RATE // 2] for sentence in sentences]

    def measure(enhance):
        pesq = np.mean([sound_scores(sentence, enhance(sentence)).pesq for sentence in sentences])
        losses = np.array([level_db(cut) - level_db(enhance(cut)) for cut in cuts])
        return (
            f"PESQ {pesq:.2f}; {(losses > 3).sum()} of {len(cuts)} cuts lose over 3 dB of their first 0.5 s"
        )

    return measure


class Verdict(NamedTuple):
    dnsmos: float
    dnsmos_speech: float
    distill_mos: float

    def __str__(self):
        return ", ".join(f"{name} {mean:.3f}" for name, mean in zip(NAMES, self, strict=True))


def _judging(clips, rate):
    return lambda enhance: Verdict(*np.mean([judge(enhance(clip, rate), rate) for clip in clips], axis=0))


def real(life, _):
    """The judges, on recordings that have no clean version."""
    return _judging(list(load(life / "real").values()), FULL_RATE)


def judged(_, corpus):
    """The judges, on every test noise at 0 to 40 dB. Each talker's sentences are joined to 9.5 s."""
    sentences, samples = load_folder(corpus / "speech/test"), round((JUDGED_SECONDS - 0.5) * RATE)
    joined = [
        Recording(first.name, np.concatenate([s.samples for s in sentences[i : i + 5]])[:samples])
        for i, first in list(enumerate(sentences))[::5]
    ]
    scenes = mixtures(joined, load_folder(corpus / "noise/test"), JUDGED_SNRS_DB, sentences=1)
    return _judging([at_level(scene.noisy, VOICE_DBFS) for scene in scenes], RATE)


PARTS = {part.__name__: part for part in (voices, pauses, upper, clean, real, judged)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with life/, speech/test and noise/test")
    parser.add_argument(
        "systems", nargs="*", default=["unprocessed", "spp", "net", "WebRTC:21", "DeepFilterNet3"]
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        measure = PARTS[part](arguments.corpus / "life", arguments.corpus)
        for name in arguments.systems:
            result = measure(enhancer(name))
            print(f"{part:7} {name:16} {result}", flush=True)
            if part == "real":
                record(name, dnsmos=round(result.dnsmos, 3), distill_mos=round(result.distill_mos, 3))


if __name__ == "__main__":
    main()
