"""`stoker schema`."""

import json


def schema() -> None:
    """Print the JSON Schema of stoker.yaml, for editors."""
    from stoker.spec.project import json_schema

    print(json.dumps(json_schema(), indent=2))
