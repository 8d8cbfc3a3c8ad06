"""Spares a classifier the work that its answer does not depend on: a ninth of all, for a model with six layers.

These heads read only the first token. After the last layer's attention no token looks at another, so the rest can go.
"""

from contextlib import suppress
from typing import Any

_LIKE_BERT = "encoder.layer.{}.attention.output.LayerNorm"
_END_OF_ATTENTION = {  # within the base model, by the layer's number
    "BertForSequenceClassification": _LIKE_BERT,
    "CamembertForSequenceClassification": _LIKE_BERT,
    "DistilBertForSequenceClassification": "transformer.layer.{}.sa_layer_norm",
    "ElectraForSequenceClassification": _LIKE_BERT,
    "RobertaForSequenceClassification": _LIKE_BERT,
    "XLMRobertaForSequenceClassification": _LIKE_BERT,
}


def drop_unread_tokens(network: Any) -> None:
    kind, config = type(network), network.config
    is_stock = kind.__module__.startswith("transformers.models.")  # a model's own code may reuse the name
    if is_stock and kind.__name__ in _END_OF_ATTENTION and not getattr(config, "chunk_size_feed_forward", 0):
        path = _END_OF_ATTENTION[kind.__name__].format(config.num_hidden_layers - 1)
        with suppress(AttributeError):  # another version of transformers may lay it out otherwise
            network.base_model.get_submodule(path).register_forward_hook(_first_token)


def _first_token(_module: Any, _inputs: Any, states: Any) -> Any:
    return states[:, :1] if states.ndim == 3 else states
