"""What a command, a container or a task is told about its share of a card."""


def share_variables(share: int | None) -> dict[str, str]:
    """Left alone, TensorFlow and JAX take nearly the whole card at their first call."""
    if not share:
        return {}
    return {
        "STOKER_GPU_MEMORY": str(share),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
