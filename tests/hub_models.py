"""The public models that the tests use. Running this file downloads them; the tests themselves stay offline."""

from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from stoker.core.models.huggingface import unused_files

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ENTITIES = "dslim/bert-base-NER"
GENERATOR = "distilbert/distilgpt2"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRANSLATOR = "google-t5/t5-small"
IMAGES = "microsoft/resnet-50"
SPEECH = "openai/whisper-tiny"


def folder(repository):
    # A mirror's API can name a commit that the mirror can't list. The commit that it serves a file from is one it has.
    commit = Path(hf_hub_download(repository, "config.json")).parent.name
    unused = unused_files(has_safetensors=True, trust_remote_code=False)
    return snapshot_download(repository, revision=commit, ignore_patterns=unused)


def folder_if_available(repository):
    try:
        return folder(repository)
    except (HfHubHTTPError, LocalEntryNotFoundError):
        return None


if __name__ == "__main__":
    for repository in (SENTIMENT, EMBEDDINGS, RERANKER, ENTITIES, GENERATOR, TRANSLATOR, IMAGES, SPEECH):
        print(repository, flush=True)
        folder(repository)
    # Not every mirror of the Hub has this one. Chat is also tested on GENERATOR.
    print(CHAT if folder_if_available(CHAT) else f"{CHAT} is not available, so its one test will be skipped")
