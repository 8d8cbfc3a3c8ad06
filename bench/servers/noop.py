"""The model that does nothing, so that only the server is measured."""


def predict(instances: list[str]) -> list[str]:
    return instances
