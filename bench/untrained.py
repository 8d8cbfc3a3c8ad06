"""Writes a DistilBERT with random weights into the folder that its argument names."""

import sys
from pathlib import Path

import transformers

folder = Path(sys.argv[1])
transformers.set_seed(0)
config = transformers.DistilBertConfig(id2label={0: "NEGATIVE", 1: "POSITIVE"})
transformers.DistilBertForSequenceClassification(config).save_pretrained(folder)
special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
(folder / "vocab.txt").write_text("\n".join(special + [f"word{at}" for at in range(config.vocab_size - len(special))]))
