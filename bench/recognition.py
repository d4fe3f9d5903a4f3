"""Word errors of whisper-tiny on the transcribed test sentences, by SNR."""

import csv
from pathlib import Path

import jiwer
import torch
import transformers
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from bench.systems import corpus_mixtures, enhancer, parse_arguments
from rtmask.lab.mixing import SNRS_DB

MODEL = "openai/whisper-tiny"
BATCH = 12
MOST_TOKENS = 32  # Twice the longest sentence. It bounds what one runaway repetition can add.


def main():
    arguments = parse_arguments(__doc__, ["unprocessed", "net", "net:20"], sentences=20)
    with (arguments.corpus / "speech/test/TRANSCRIPTS.tsv").open(encoding="utf-8") as table:
        texts = {Path(row[0]).stem: row[-1] for row in csv.reader(table, delimiter="\t")}
    mixtures = corpus_mixtures(arguments, texts.__contains__)
    transformers.logging.set_verbosity_error()
    processor = WhisperProcessor.from_pretrained(MODEL)
    model = WhisperForConditionalGeneration.from_pretrained(MODEL, dtype=torch.bfloat16)
    normalise = processor.tokenizer.normalize

    def transcribe(recordings):
        for first in range(0, len(recordings), BATCH):
            features = processor(recordings[first : first + BATCH], sampling_rate=16000, return_tensors="pt")
            tokens = model.generate(
                features.input_features.bfloat16(), language="en", max_new_tokens=MOST_TOKENS
            )
            yield from map(normalise, processor.batch_decode(tokens, skip_special_tokens=True))

    print(f"{len(mixtures)} mixtures: % word errors at {SNRS_DB} dB")
    for name in arguments.systems:
        enhance, rates = enhancer(name), []
        for snr_db in SNRS_DB:
            chosen = [mixture for mixture in mixtures if mixture.snr_db == snr_db]
            heard = list(transcribe([enhance(mixture.noisy) for mixture in chosen]))
            rates.append(jiwer.wer([normalise(texts[mixture.speech_name]) for mixture in chosen], heard))
        print(f"{name:12}", *(f"{100 * rate:6.1f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
