import pytest
import torch
import transformers

from stoker.worker.models.hf.first_token import _END_OF_ATTENTION, drop_unread_tokens

SMALL = {
    "vocab_size": 50,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "hidden_size": 16,
    "initializer_range": 1.0,
}
TOKENS = torch.tensor([[5, 9, 7, 3, 8, 4], [6, 2, 4, 1, 1, 1]])


def before_and_after(kind, **settings):
    """A random network's logits, and the number of tokens that leave its last layer."""
    torch.manual_seed(0)
    network, widths = kind(kind.config_class(**SMALL, **settings)).eval(), []
    network.base_model.register_forward_hook(lambda _module, _inputs, output: widths.append(output[0].shape[1]))
    with torch.inference_mode():
        before = network(TOKENS, attention_mask=TOKENS != 1).logits
        drop_unread_tokens(network)
        after = network(TOKENS, attention_mask=TOKENS != 1).logits
    assert not torch.allclose(before[0], before[1], atol=1e-2)
    torch.testing.assert_close(after, before, atol=1e-4, rtol=1e-4)
    return widths


@pytest.mark.parametrize("name", _END_OF_ATTENTION)
def test_a_classifier_gives_the_same_logits_from_its_first_token_alone(name):
    assert before_and_after(getattr(transformers, name)) == [6, 1]


def test_other_heads_own_code_and_chunked_layers_keep_every_token():
    classifier = transformers.BertForSequenceClassification
    own = type(classifier.__name__, (classifier,), {"__module__": __name__})
    assert before_and_after(transformers.BertForTokenClassification) == [6, 6]
    assert before_and_after(own) == [6, 6]
    assert before_and_after(classifier, chunk_size_feed_forward=2) == [6, 6]
