"""A quicker start. Typer imports pydantic to validate even plain text, which takes as long as all else together."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, get_type_hints

from typer.core import TyperCommand

COMMAND_LINE = "stoker.command_line"


@contextmanager
def uncollected() -> Iterator[None]:
    """For building what is needed until the process ends, where a collection would find nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # nor would a later one
        gc.enable()


class PlainCommand(TyperCommand):
    """Validates only the values that need it, so most command lines have none."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        kinds = get_type_hints(self.callback)
        parameters: list[Any] = self.params
        if "--help" not in args:
            take_as_given([each for each in self.get_params(ctx) if each not in parameters])
        for each in parameters:
            if each.callback is None and each.nargs == 1 and not each.multiple:
                is_text = kinds[each.name] in (str, str | None)
                each.process_value = partial(_processed, each.process_value, is_text, each.required)
        return super().parse_args(ctx, args)


def _processed(validate: Callable[[Any, Any], Any], is_text: bool, is_required: bool, ctx: Any, value: Any) -> Any:
    if isinstance(value, str):
        is_right = is_text and value.isascii()
    else:  # a flag, or a default
        is_right = isinstance(value, int) or (value is None and not is_required)
    return value if is_right else validate(ctx, value)


class QuickCommand(TyperCommand):
    """Its parameters must all be flags, text or lists of text, with no callback and none required."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--help" not in args:
            take_as_given(self.get_params(ctx))
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with uncollected():
            return super().invoke(ctx)


class QuickLauncher(QuickCommand):
    """What follows -- is kept apart from its own arguments, in the context's `meta`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = args.index("--") if "--" in args else len(args)
        ctx.meta[COMMAND_LINE] = args[own + 1 :]
        return super().parse_args(ctx, args[:own])


def take_as_given(parameters: list[Any]) -> None:
    for parameter in parameters:
        parameter.process_value = lambda ctx, value: value
