"""A BERT-like encoder on the CPU, for a head that reads only each text's first token.

The texts lie end to end, so no work goes into padding, and the matrices are tall enough to be multiplied at full speed.
It calls the model's own layers, with their weights and their kernel.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention


class Layer(NamedTuple):
    query: Any
    key: Any
    value: Any
    output: Any
    attention_norm: Any
    widen: Any
    activation: Callable[[Any], Any]
    narrow: Any
    last_norm: Any


def first_states(layers: Sequence[Layer], heads: int, states: Any, is_token: Any) -> Any:
    """What the layers make of each text's first token. `is_token` is false for padding, which is never first."""
    lengths, tokens = is_token.sum(1).tolist(), states[is_token]
    for layer in layers[:-1]:
        tokens = _after_attention(layer, tokens, _attend(layer, heads, tokens, lengths))
    firsts = tokens[[0, *accumulate(lengths[:-1])]]
    return _after_attention(layers[-1], firsts, _attend_from(firsts, layers[-1], heads, tokens, lengths))


def _after_attention(layer: Layer, tokens: Any, attended: Any) -> Any:
    tokens = layer.attention_norm(layer.output(attended).add_(tokens))
    return layer.last_norm(layer.narrow(layer.activation(layer.widen(tokens))).add_(tokens))


def _attend(layer: Layer, heads: int, tokens: Any, lengths: list[int]) -> Any:
    parts = (_by_text(project(tokens), lengths) for project in (layer.query, layer.key, layer.value))
    attended = []
    for group in zip(*parts, strict=True):
        by_head = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in group)
        attended.append(scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2).flatten(0, 1))
    return torch.cat(attended)


def _attend_from(firsts: Any, layer: Layer, heads: int, tokens: Any, lengths: list[int]) -> Any:
    """With one query a text, the key's weights are applied to that and the value's to the result, not to every token.

    The key's bias adds the same to all of a query's scores, which the softmax takes out.
    """
    queries = layer.query(firsts).unflatten(-1, (heads, -1))
    probes = torch.einsum("the,hew->thw", queries, layer.key.weight.unflatten(0, (heads, -1)))
    groups, scale = _by_text(tokens, lengths), queries.shape[-1] ** -0.5
    mixed = [
        (own @ texts.transpose(1, 2) * scale).softmax(-1) @ texts
        for own, texts in zip(probes.split([len(texts) for texts in groups]), groups, strict=True)
    ]
    values = torch.einsum("thw,hew->the", torch.cat(mixed), layer.value.weight.unflatten(0, (heads, -1)))
    return values.flatten(1) + layer.value.bias


def _by_text(tokens: Any, lengths: list[int]) -> list[Any]:
    """Neighbours of one length share a tensor, of texts by tokens by width."""
    shapes = [(len(list(same)), length) for length, same in groupby(lengths)]
    parts = tokens.split([count * length for count, length in shapes])
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]
