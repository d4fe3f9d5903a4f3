"""Write a page on which to hear the same clips through rtmask and each installed peer."""

import argparse
import sys
from pathlib import Path

import numpy as np

from bench.listen import installed_peers, make_clip, page
from rtmask.atomic import replacing
from rtmask.files.demo import noisy_sample
from rtmask.files.reading import find_audio, read_audio
from rtmask.lab.corpus import mono

MOST_CLIPS = 50
SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 15


def read_clip(path):
    audio, rate = read_audio(path)
    audio = mono(audio[: LONGEST_SECONDS * rate])
    if len(audio) < SHORTEST_SECONDS * rate or not audio.any() or not np.isfinite(audio).all():
        raise ValueError(f"{path} is too short, is silent, or holds samples that are not numbers")
    return audio, rate


def write_page(out, sources, systems, force):
    if out.suffix != ".html" or not out.parent.is_dir():
        raise ValueError(
            f"the first argument is the page: name an .html file in a folder that exists, not {out}"
        )
    if out.exists() and not force:
        raise ValueError(f"{out} exists: add --force to replace it")
    # Names start at the last part of each source, so a page that is passed on does not show where they lie.
    named = [
        (path.relative_to(source.parent).as_posix(), path)
        for source in sources
        for path in (find_audio(source) if source.is_dir() else [source])
    ]
    if sources and not 0 < len(named) <= MOST_CLIPS:
        raise ValueError(f"a page takes 1 to {MOST_CLIPS} clips, not {len(named)}")
    sounds = [(name, *read_clip(path)) for name, path in named]
    if not sources:
        audio, rate = noisy_sample()
        sounds = [("the demo's sample", mono(audio), rate)]
    if not systems:
        found, missing = installed_peers()
        systems = ["spp", "net", *found]
        if missing:
            print(f"Not installed: {', '.join(missing)}. See bench/peers.txt.", file=sys.stderr)
    clips = []
    for name, audio, rate in sounds:
        print(f"Clip {len(clips) + 1} of {len(sounds)}", file=sys.stderr)
        clips.append(make_clip(name, audio, rate, systems))
    with replacing(out) as partial:
        partial.write_text(page(clips, systems), encoding="utf-8")


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m bench.listen", description=__doc__)
    parser.add_argument("out", type=Path, help="the .html file to write")
    parser.add_argument(
        "clips", type=Path, nargs="*", help="noisy files or folders; default: the demo's sample"
    )
    parser.add_argument("--systems", nargs="+", help="such as net, net:20, mine.npz or RNNoise")
    parser.add_argument("--force", action="store_true", help="replace the page if it exists")
    given = parser.parse_args(arguments)
    try:
        write_page(given.out, given.clips, given.systems, given.force)
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"listen: {error}")
    print(f"Open {given.out} in a browser.")


if __name__ == "__main__":
    main()
