"""Which heavy libraries a base should import ahead of a user's code."""

import ast

# Known to be slow to import, and to leave a process fit to fork.
_HEAVY = {"numpy", "pandas", "scipy", "sentence_transformers", "sklearn", "torch", "torchvision", "transformers"}


def leading_heavy_imports(source: bytes) -> tuple[str, ...]:
    """Only those before the file's first other statement, which might set a variable that a later import reads."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()  # the worker shows it, with the line
    imports = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            imports += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            imports += [f"{statement.module}:{alias.name}" for alias in statement.names if not statement.level]
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            break
    return tuple(name for name in imports if name.partition(":")[0].partition(".")[0] in _HEAVY)
