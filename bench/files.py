"""CPU time and peak memory of `rtmask process`, beside FFmpeg: python -m bench.files FOLDER [NAME...]

The inputs, 4 GB in all, are made in FOLDER and kept. Each figure is the least of three runs.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import soundfile

from rtmask import Stream
from rtmask.files.demo import SPEECH_PATH
from rtmask.files.source import BLOCK_VALUES

FFMPEG, RTMASK = "ffmpeg -v error -nostdin -y", f"{sys.executable} -m rtmask process --force"
NOISY = "-filter_complex aresample=48000[speech];anoisesrc=c=pink:a=0.02:seed=1[noise];[speech][noise]amix"
PICTURES = "-f lavfi -i testsrc2=s=1920x1080:r=30:d=2,noise=alls=12:allf=t -preset ultrafast -bf 2 -b:v 20M"
INPUTS = {
    "hour.wav": f"-stream_loop -1 -i speech.flac {NOISY} -t 3600 -ac 2 hour.wav",
    "many": "-i hour.wav -t 2000 -ar 16000 -ac 1 -f segment -segment_time 2 many/%04d.wav",
    "shot.mp4": f"{PICTURES} -maxrate 20M -bufsize 10M shot.mp4",
    "film.mp4": "-stream_loop -1 -i shot.mp4 -i hour.wav -t 300 -c:v copy -b:a 160k film.mp4",
    "film.mkv": "-i film.mp4 -c copy film.mkv",
    "film.ts": "-i film.mp4 -c copy film.ts",
    "film.mov": "-i film.mp4 -c:v copy -c:a pcm_s16le film.mov",
}
COMMANDS = {
    "hour": [f"{RTMASK} hour.wav out.wav", f"{FFMPEG} -i hour.wav -af afftdn out.wav"],
    "pipe": [f"cat hour.wav | {RTMASK} - - | cat > /dev/null", "cat hour.wav | cat | cat > /dev/null"],
    "many": [f"{RTMASK} many out", f"{RTMASK} many/0000.wav out.wav"],
    **{
        suffix: [
            f"{RTMASK} film.{suffix} out.{suffix}",
            f"{FFMPEG} -i film.{suffix} -c copy out.{suffix}",
            f"{FFMPEG} -i film.{suffix} -c:v copy -c:a {codec} out.{suffix}",
        ]
        for suffix, codec in {
            "mov": "pcm_s16le",
            **dict.fromkeys(("mp4", "mkv", "ts"), "aac -b:a 160k"),
        }.items()
    },
}
RUNS = 3


def cost(command: str) -> tuple[float, float]:
    """In CPU seconds and megabytes."""
    for output in Path().glob("out*"):
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    _, status, usage = os.wait4(os.posix_spawnp("sh", ["sh", "-c", f"{command} 2> /dev/null"], os.environ), 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def engine_seconds() -> float:
    """The part of the hour that is masking."""
    stream, seconds = Stream(48000, 2), 0.0
    for number, block in enumerate(soundfile.blocks("hour.wav", BLOCK_VALUES // 2, dtype="int16")):
        start = time.process_time()
        stream.process(block)
        seconds += time.process_time() - start if number else 0  # The first loads the kernels.
    return seconds


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    shutil.copyfile(SPEECH_PATH, "speech.flac")
    for name, arguments in INPUTS.items():
        if not Path(name).exists():
            if name == "many":
                Path(name).mkdir()
            subprocess.run(f"{FFMPEG} {arguments}".split(), check=True)
    names = sys.argv[2:] or list(COMMANDS)
    for command in (command for name in names for command in COMMANDS[name]):
        seconds, megabytes = min(cost(command) for _ in range(RUNS))
        print(f"{seconds:6.2f} s {megabytes:4.0f} MB  {command}", flush=True)
    if "hour" in names:
        print(f"{engine_seconds():6.2f} s          Stream.process alone")
