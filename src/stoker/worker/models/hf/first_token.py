"""Spares a classifier the work that its answer does not depend on. These heads read only each text's first token."""

from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from .packing import Layer, first_states

# The layers' holder within the base model, and the parts within a layer.
_LIKE_BERT = (
    "encoder",
    attrgetter(
        *("attention.self.query", "attention.self.key", "attention.self.value"),
        *("attention.output.dense", "attention.output.LayerNorm"),
        *("intermediate.dense", "intermediate.intermediate_act_fn", "output.dense", "output.LayerNorm"),
    ),
)
_LIKE_DISTILBERT = (
    "transformer",
    attrgetter(
        *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        *("attention.out_lin", "sa_layer_norm"),
        *("ffn.lin1", "ffn.activation", "ffn.lin2", "output_layer_norm"),
    ),
)
_LAYOUTS = {
    "BertForSequenceClassification": _LIKE_BERT,
    "CamembertForSequenceClassification": _LIKE_BERT,
    "DistilBertForSequenceClassification": _LIKE_DISTILBERT,
    "ElectraForSequenceClassification": _LIKE_BERT,
    "RobertaForSequenceClassification": _LIKE_BERT,
    "XLMRobertaForSequenceClassification": _LIKE_BERT,
}


def drop_unread_tokens(network: Any) -> None:
    kind, config = type(network), network.config
    is_stock = kind.__module__.startswith("transformers.models.")  # a model's own code may reuse the name
    is_chunked = getattr(config, "chunk_size_feed_forward", 0)
    if not is_stock or is_chunked or kind.__name__ not in _LAYOUTS:
        return
    holder, parts_of = _LAYOUTS[kind.__name__]
    with suppress(AttributeError):  # another version of transformers may lay it out otherwise
        encoder = network.base_model.get_submodule(holder)
        layers = [Layer(*parts_of(layer)) for layer in encoder.layer]
        # After the last layer's attention no token looks at another, so on any device the rest can go.
        layers[-1].attention_norm.register_forward_hook(_first_token)
        is_plain = all(type(part) is torch.nn.Linear for part in (layers[-1].key, layers[-1].value))
        if is_plain and not getattr(config, "is_decoder", False):
            encoder.forward = partial(_encode, encoder.forward, layers, config.num_attention_heads)


def _first_token(_module: Any, _inputs: Any, states: Any) -> Any:
    return states[:, :1] if states.ndim == 3 else states


def _encode(
    stock: Any, layers: list[Layer], heads: int, hidden_states: Any, attention_mask: Any = None, **others: Any
) -> Any:
    """A card has time for padding, and none for a call for each length."""
    if hidden_states.is_cpu and hidden_states.dtype is torch.float32:
        is_token = _tokens_in(hidden_states, attention_mask)
        if is_token is not None and is_token[:, 0].all():
            firsts = first_states(layers, heads, hidden_states, is_token)
            return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=firsts[:, None])
    return stock(hidden_states, attention_mask, **others)


def _tokens_in(states: Any, mask: Any) -> Any:
    """Which places are not padding. None for the mask of any attention but torch's own, which is the default."""
    if mask is None:
        return torch.ones(states.shape[:2], dtype=torch.bool)
    return mask[:, 0, 0] if getattr(mask, "dtype", None) is torch.bool and mask.ndim == 4 else None
