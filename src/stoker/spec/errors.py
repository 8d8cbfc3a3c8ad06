"""The error for anything that the user asked for and can put right."""


class SpecError(ValueError):
    """Its message gives the cause and the fix."""
