"""One model in a plain process. For each line of texts on standard input, it prints a line of embeddings, as JSON."""

import json
import sys

import torch
from sentence_transformers import SentenceTransformer

torch.set_num_threads(int(sys.argv[2]))
model = SentenceTransformer(sys.argv[1], device="cpu")
for line in sys.stdin:
    print(json.dumps(model.encode(json.loads(line)).tolist()), flush=True)
