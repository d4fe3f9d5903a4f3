"""A small run of the whole experiment, and the systems that it leaves behind."""

import dataclasses
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from matplotlib.image import imread

import rtmask
from rtmask.lab.corpus import Recording, load_folder
from rtmask.lab.han_wang.experiment import reproduce
from rtmask.lab.han_wang.material import choose_material
from rtmask.lab.han_wang.published import PUBLISHED
from rtmask.lab.han_wang.report import findings, markdown, measured, tables
from rtmask.lab.han_wang.systems import RECIPES, load_system
from rtmask.lab.han_wang.training import train_system
from rtmask.lab.mixing import mix_from_start
from rtmask.lab.scores import MaskScore
from tests.signals import RATE, level_db, noise, speech

POLES = {"speech_shaped": 0.9, "Factory 1": 0.7, "babble": 0.8, "cocktail-party": 0.85}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("han-wang")
    files = {f"speech/{i}": part for i, part in enumerate(np.array_split(speech(), 6))}
    files |= {f"noise/{name}": 0.1 * noise(4 * RATE, i, pole) for i, (name, pole) in enumerate(POLES.items())}
    for name, audio in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / f"{name}.wav", audio, RATE)
    arguments = ["reproduce", "han-wang", "--speech", "speech", "--noise", "noise", "--units", "300"]
    done = subprocess.run(
        [sys.executable, "-m", "rtmask", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "han-wang/results.md").read_text(encoding="utf-8") in done.stdout
    return folder


def again(folder, out="han-wang", **options):
    return reproduce(folder / "speech", folder / "noise", folder / out, **{"units": 300} | options)


def test_the_report_has_both_tables_and_the_pictures(folder):
    text = (folder / "han-wang/results.md").read_text(encoding="utf-8")
    assert all(part in text for part in ("(56.7)", "(67.2)", "cocktail*, 0 dB", "`net`", "H5"))
    assert "nan" not in text
    assert all(imread(folder / f"han-wang/{name}.png").std() > 0.1 for name in ("stages", "noise-length"))


def test_every_system_learns(folder):
    results = again(folder, estimators=())
    assert all(measured(results, name).mean() > 15 for name in RECIPES)
    assert measured(results, "han-wang").mean() > measured(results, "kim").mean()


def test_the_papers_own_figures_give_its_findings_and_fill_its_tables(folder):
    """Its rates, as counts, stand in for the published systems' scores, and not for the improved ones'."""
    results = again(folder, estimators=())
    keys = {"han-wang": ["han-wang-published: own segmentation"], "kim": ["kim: classifier"]}
    keys |= {
        name: [f"{name}{variant}: {RECIPES[name].last_stage}" for variant in ("", ", same stretch")]
        for name in ("ams-svm", "ams-gmm")
    }
    scores = {condition: dict(found) for condition, found in results.scores.items()}
    for name, rows in PUBLISHED.items():
        for condition, row in rows.items():
            ones = row.density if row.accuracy else 50
            shares = np.outer([ones, 100 - ones], [1, 1]) * [
                [row.hit, 100 - row.hit],
                [row.false_alarm, 100 - row.false_alarm],
            ]
            scores[condition] |= dict.fromkeys(
                keys[name], MaskScore(*np.rint(1e4 * shares).astype(int).ravel())
            )
    papers = dataclasses.replace(results, scores=scores)
    found = findings(papers)
    assert all(found[key].held for key in ("H1", "H2", "H3", "H4"))
    assert found["H1"].evidence == "in 10, 10 and 10 rows of 10; HIT-FA by 17.0 to 39.7"
    assert found["H2"].evidence.startswith("30.0 unseen, 20.5 seen")
    assert re.match(r"same stretch: in 6 rows of 6, by 0\.[23] to 8\.9;", found["H4"].evidence)  # It is 0.25.
    assert tables(papers)[0].rows[-1][1:4] == ["65.4 (65.4)", "8.6 (8.6)", "56.7 (56.7)"]


def test_a_shared_stretch_of_noise_flatters_the_classifiers(folder):
    results = again(folder, estimators=())
    assert measured(results, "ams-svm, same stretch").mean() > measured(results, "ams-svm").mean() + 5
    same, apart = (
        np.mean([score.hit_minus_fa for point, score in results.by_noise_length.items() if protocol in point])
        for protocol in ("same stretch", "kept apart")
    )
    assert same > apart + 5
    assert ("babble", 4) in results.by_noise_length
    assert ("babble", 16) not in results.by_noise_length  # The noise is shorter.


def test_the_same_stretch_is_the_start_of_the_noise_at_the_right_level():
    source = Recording("hiss", noise(RATE))
    for samples in (RATE // 2, 3 * RATE):
        mixture = mix_from_start(
            Recording("", speech()[RATE:][:samples]), source, -5, np.random.default_rng(samples)
        )
        assert np.corrcoef(mixture.noise, np.tile(source.samples, 3)[:samples])[0, 1] == pytest.approx(1)
        assert level_db(mixture.speech, mixture.noise) == pytest.approx(-5, abs=1e-3)


def test_only_the_improved_systems_have_the_median_and_the_rule_for_brief_regions(folder):
    """A fixed filter cancels in the median, and moves features that are at their absolute level."""
    heard = speech()[: 2 * RATE] + noise(2 * RATE, 9) * speech().std()
    tilted, same = np.diff(heard, prepend=0), {}
    for name in ("han-wang-published", "han-wang", "kim", "kim-median"):
        system = load_system(folder / f"han-wang/{name}.npz")
        masks = [system.mask(sound, RATE, stage="classifier").binary for sound in (heard, tilted)]
        same[name] = rtmask.score_mask(*masks[::-1]).hit_minus_fa
    assert same["han-wang"] > same["han-wang-published"] + 10
    assert same["kim-median"] > same["kim"] + 10
    assert load_system(folder / "han-wang/han-wang-published.npz").segmenter.shortest_frames == 1


def test_an_interrupted_run_carries_on_to_the_same_result(folder):
    shutil.copytree(folder / "han-wang", folder / "cut")
    for name in ("ams-svm.npz", "second-table.babble-5dB.json", "noise-length.babble.1.json"):
        (folder / "cut" / name).unlink()
    stages = set()
    results = again(folder, "cut", progress=lambda stage, *_: stages.add(stage.split(":")[0]))
    assert stages & set(RECIPES) == {"ams-svm"}
    assert markdown(results) == (folder / "han-wang/results.md").read_text(encoding="utf-8")


def test_other_runs_and_other_files_are_left_alone(folder):
    with pytest.raises(ValueError, match="other recordings or settings"):
        again(folder, units=400)
    with pytest.raises(ValueError, match="holds other files"):
        again(folder, "speech")


def test_training_and_test_share_no_sentence_and_no_noise(folder):
    sentences, noises = load_folder(folder / "speech"), load_folder(folder / "noise")
    material = choose_material(sentences, noises, None, 0)
    assert sorted(one.name for one in material.training_speech + material.test_speech) == list("012345")
    whole = {one.name: one.samples for one in noises}
    for training, test in zip(material.training_noises.values(), material.test_noises.values(), strict=False):
        assert np.array_equal(np.r_[training.samples, test.samples], whole[test.name])
    with pytest.raises(ValueError, match="no noise has 'babble'"):
        choose_material(sentences, [one for one in noises if one.name != "babble"], None, 0)


def test_the_published_figures_add_up():
    for rows in PUBLISHED.values():
        assert all(abs(row.hit - row.false_alarm - row.hit_minus_fa) < 0.011 for row in rows.values())
    assert PUBLISHED["han-wang"]["babble", -5].density == pytest.approx(23.3, abs=0.1)


@pytest.mark.parametrize("name", RECIPES)
def test_a_saved_system_separates_a_recording_at_any_rate_and_level(folder, name):
    system, clean = load_system(folder / f"han-wang/{name}.npz"), speech()[: 2 * RATE]
    rumble = noise(len(clean), 9) * clean.std()
    mask = system.mask(clean + rumble, RATE)
    assert (
        rtmask.score_mask(
            mask,
            rtmask.ideal_mask(
                clean, rumble, RATE, grid=system.grid.name, local_criterion_db=RECIPES[name].criterion_db
            ),
        ).hit_minus_fa
        > 20
    )
    assert np.mean(system.mask((clean + rumble) / 1024, RATE).binary == mask.binary) > 0.999
    reference, noisy = (soxr.resample(sound, RATE, 44100)[:88001] for sound in (clean, clean + rumble))
    assert level_db(system.separate(noisy, 44100) - reference, reference) < -2
    assert not system.mask(np.zeros(RATE // 10), RATE).binary.any()


@pytest.mark.parametrize(
    ("audio", "stage", "message"),
    [
        (np.zeros(100), None, "0.1 to 60 s"),
        (np.zeros(61 * RATE), None, "0.1 to 60 s"),
        (np.zeros((RATE, 2)), None, "one channel"),
        (np.full(RATE, np.nan), None, "NaN"),
        (np.zeros(RATE), "segmentation", "stage must be one of"),
    ],
)
def test_bad_input_is_refused(folder, audio, stage, message):
    with pytest.raises(ValueError, match=message):
        load_system(folder / "han-wang/ams-gmm.npz").mask(audio, RATE, stage=stage)


def test_a_file_that_is_no_system_is_refused(folder):
    with pytest.raises(ValueError, match=r"run\.json is damaged or is not"):
        load_system(folder / "han-wang/run.json")


def test_training_names_what_is_missing():
    sentence, noises = Recording("one", speech()[:2000]), [Recording("hiss", noise(RATE))]
    with pytest.raises(ValueError, match="at least 2 sentences"):
        train_system("kim", [sentence], noises)
    with pytest.raises(ValueError, match="give more speech"):
        train_system("kim", [sentence, sentence], noises)
