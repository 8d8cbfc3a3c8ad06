"""What every peer serves, chosen by environment variables so that their worker processes see it too.

Run as a script, it prints plain transformers' answers to its arguments.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import noop

Predict = Callable[[list[str]], list[Any]]

PATH = os.environ.get("BENCH_MODEL", "")
IS_NOOP = not PATH
PORT = int(os.environ.get("BENCH_PORT", "8000"))
BATCH = int(os.environ.get("BENCH_BATCH", "1"))
# Under steady load the next batch gathers while this one runs, so a longer wait would only add idle time.
BATCH_WAIT_MS = 1


def load() -> Predict:
    if IS_NOOP:
        return noop.predict

    # Imported here so that only the process that holds the model pays for them.
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.set_num_threads(int(os.environ["BENCH_THREADS"]))
    tokenizer = AutoTokenizer.from_pretrained(PATH)
    network = AutoModelForSequenceClassification.from_pretrained(PATH, dtype=torch.float32).eval()

    @torch.inference_mode()
    def predict(texts: list[str]) -> list[Any]:
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        scores, labels = network(**inputs).logits.softmax(-1).max(-1)
        return [
            {"label": network.config.id2label[label], "score": score}
            for label, score in zip(labels.tolist(), scores.tolist(), strict=True)
        ]

    return predict


def answer_together(predict: Predict, bodies: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Answer several requests with one call of the model."""
    predictions = iter(predict([instance for body in bodies for instance in body["instances"]]))
    return [{"predictions": [next(predictions) for _ in body["instances"]]} for body in bodies]


if __name__ == "__main__":
    classify = load()
    print(json.dumps([classify([text])[0] for text in sys.argv[1:]]))
