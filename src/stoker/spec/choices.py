"""The keys that take one of a few words. They are apart from the models so that `--help` need not import pydantic."""

from enum import StrEnum


class Task(StrEnum):
    TEXT_CLASSIFICATION = "text-classification"
    EMBEDDINGS = "embeddings"
    TOKEN_CLASSIFICATION = "token-classification"
    RERANKING = "reranking"
    TEXT_GENERATION = "text-generation"
    IMAGE_CLASSIFICATION = "image-classification"
    SPEECH_TO_TEXT = "speech-to-text"


class Dtype(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


class Wake(StrEnum):
    FORK = "fork"
    SPAWN = "spawn"


class KernelChoice(StrEnum):
    AUTO = "auto"
    STOCK = "stock"


class OffHours(StrEnum):
    CLOSED = "closed"
    ON_DEMAND = "on_demand"


class Engine(StrEnum):
    VLLM = "vllm"


class Platform(StrEnum):
    VERTEX = "vertex"
    SAGEMAKER = "sagemaker"


class Ipc(StrEnum):
    PRIVATE = "private"
    HOST = "host"
