"""Prometheus's text format. Its own client builds objects for each line, and would stall requests on a large server."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Literal

from stoker.gateway.histograms import Histogram

CONTENT_TYPE = b"content-type: text/plain; version=0.0.4; charset=utf-8\r\n"

Labels = tuple[str, ...]  # their values

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def series(
    name: str, kind: Literal["counter", "gauge"], meaning: str, labels: Labels, samples: Iterable[tuple[Labels, float]]
) -> str:
    lines = "".join([f"{name}{{{_pairs(labels, values)}}} {number}\n" for values, number in samples])
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{lines}"


def histograms(
    name: str, meaning: str, labels: Labels, bounds: Sequence[float], samples: Iterable[tuple[Labels, Histogram]]
) -> str:
    """`bounds` are some of the histograms' own. One that has counted nothing is left out."""
    buckets = "".join(f'{name}_bucket{{\0,le="{bound}"}} %d\n' for bound in (*map(float, bounds), "+Inf"))
    template = f"{buckets}{name}_count{{\0}} %d\n{name}_sum{{\0}} %r\n"
    parts, places = [f"# HELP {name} {meaning}\n# TYPE {name} histogram\n"], list[int]()
    for values, histogram in samples:
        histogram.settle()
        if histogram.total:
            places = places or [*(bisect_left(histogram.bounds, bound) for bound in bounds), -1, -1]
            counts = list(accumulate(histogram.counts))
            text = template % (*map(counts.__getitem__, places), histogram.total)
            parts.append(text.replace("\0", _pairs(labels, values)))
    return "".join(parts)


@lru_cache(maxsize=1 << 15)
def _pairs(labels: Labels, values: Labels) -> str:
    return ",".join(f'{label}="{value.translate(_ESCAPES)}"' for label, value in zip(labels, values, strict=True))
