import pytest
import torch
import transformers

from stoker.worker.models.hf.first_token import _LAYOUTS, drop_unread_tokens

SMALL = {
    "vocab_size": 50,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "hidden_size": 16,
    "initializer_range": 0.5,
}
PAD = 1
TOKENS = torch.tensor([[5, 9, 7, 3, 8, 4], [6, 2, 4, 1, 1, 1], [9, 8, 2, 1, 1, 1], [7, 1, 1, 1, 1, 1]])
BERT = transformers.BertForSequenceClassification


def random_network(kind, **settings):
    torch.manual_seed(0)
    network = kind(kind.config_class(**(SMALL | settings))).eval()
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):  # they start as zeros
            torch.nn.init.normal_(parameter, std=0.5)
    return network


def work_left(network, tokens=TOKENS):
    """The number of tokens that go through each feed-forward layer, once the logits have proved the same."""
    counts = []
    with torch.inference_mode():
        before = network(tokens, attention_mask=tokens != PAD).logits
        drop_unread_tokens(network)
        for name, module in network.named_modules():
            if name.endswith(("intermediate.dense", "ffn.lin1")):
                module.register_forward_hook(lambda _module, _inputs, output: counts.append(output.shape[:-1].numel()))
        after = network(tokens, attention_mask=tokens != PAD).logits
    assert not torch.allclose(before[0], before[1], atol=1e-2)
    torch.testing.assert_close(after, before, atol=1e-4, rtol=1e-4)
    return counts


@pytest.mark.parametrize("name", _LAYOUTS)
def test_a_classifier_gives_the_same_logits_without_its_padding_and_from_its_first_token_alone(name):
    assert work_left(random_network(getattr(transformers, name))) == [13, 13, 4]


def test_texts_of_one_length_a_single_layer_and_gaps_are_packed_too():
    assert work_left(random_network(BERT), TOKENS[1:3, :3]) == [6, 6, 2]
    assert work_left(random_network(BERT, num_hidden_layers=1)) == [4]
    assert work_left(random_network(BERT), TOKENS[:2, [0, 3, 1]]) == [5, 5, 2]


@pytest.mark.parametrize("name", _LAYOUTS)
def test_another_precision_keeps_its_padding_as_a_card_does(name):
    assert work_left(random_network(getattr(transformers, name)).double()) == [24, 24, 4]


def test_left_padding_another_attention_and_a_decoder_keep_their_padding():
    assert work_left(random_network(BERT), TOKENS.flip(1)) == [24, 24, 4]
    assert work_left(random_network(BERT, attn_implementation="eager")) == [24, 24, 4]
    assert work_left(random_network(BERT, is_decoder=True)) == [24, 24, 4]


def test_a_layer_that_is_more_than_its_weights_is_called():
    network = random_network(BERT)
    attention = network.bert.encoder.layer[-1].attention.self
    attention.value = torch.nn.Sequential(attention.value, torch.nn.Tanh())
    assert work_left(network) == [24, 24, 4]


def test_other_heads_own_code_and_chunked_layers_keep_every_token():
    own = type(BERT.__name__, (BERT,), {"__module__": __name__})
    assert work_left(random_network(transformers.BertForTokenClassification)) == [24] * 3
    assert work_left(random_network(own)) == [24] * 3
    assert work_left(random_network(BERT, chunk_size_feed_forward=3)) == [12] * 6
