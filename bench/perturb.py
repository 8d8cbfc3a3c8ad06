"""Changes every weight of the models in the folders that its arguments name, by about 1%, each in its own way."""

import sys
from pathlib import Path

import numpy
from safetensors.numpy import load, save_file

for seed, folder in enumerate(sys.argv[1:]):
    file, chance = Path(folder, "model.safetensors"), numpy.random.default_rng(seed)
    weights = load(file.read_bytes())
    for name, values in weights.items():
        if values.dtype == numpy.float32:
            weights[name] = values * (1 + 0.01 * chance.standard_normal(values.shape, dtype=numpy.float32))
    save_file(weights, file, metadata={"format": "pt"})
