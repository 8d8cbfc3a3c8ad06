"""The user's own class or function, or a class written for Google AI Platform."""

import difflib
import inspect
from collections.abc import Callable, Collection, Generator
from functools import cache
from types import AsyncGeneratorType, CoroutineType, ModuleType
from typing import Any

from .. import bodies
from ..errors import CannotLoad, Refused
from ..messages import PythonModel
from . import torch_parts
from .interface import Model, refuse_unknown
from .user_code import import_user_module

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class UserModel(Model):
    is_users_code = True

    def __init__(self, source: PythonModel) -> None:
        module = import_user_module(source)
        named = _find(module, source.name)
        self.top_level_parameters = inspect.isclass(named) and hasattr(named, "from_path")
        self._object = _construct(named, source.files)
        self._stream: Any = getattr(self._object, "stream", None)
        if not callable(self._stream):
            self._stream = None
        only_streams = self._stream and not hasattr(self._object, "predict") and not callable(self._object)
        self._predict: Callable[..., Any] = (
            self._joined if only_streams else getattr(self._object, "predict", self._object)
        )
        if not callable(self._predict) or hasattr(self._predict, "forward"):  # a bare network wants tensors
            raise CannotLoad(f"{source.name} has no predict method. Add predict(self, instances).")
        self._signature = _signature(self._stream if only_streams else self._predict, source.name)
        self._module = module
        self.moves_itself = callable(getattr(self._object, "to", None))

        batch = getattr(self._object, "batch", None)
        if batch is not None and not callable(batch) and not self.top_level_parameters:
            if type(batch) is not int or batch < 1:
                raise CannotLoad(f"{source.name}.batch is {batch!r}. Make it a whole number, 1 or more.")
            self.batch = self.piece_size = self.streams_at_once = batch

    def check(self, parameters: dict[str, Any]) -> None:
        _check(parameters, *self._signature)

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any:
        return _awaited(self._predict(instances, **parameters))

    def stream(self, instance: Any, parameters: dict[str, Any]) -> Generator[Any, None, None]:
        if self._stream is None:
            yield from super().stream(instance, parameters)
            return
        _check(parameters, *_signature(self._stream, "stream"))
        pieces = _awaited(self._stream(instance, **parameters))
        if isinstance(pieces, (str, bytes, dict)) or not (hasattr(pieces, "__iter__") or hasattr(pieces, "__anext__")):
            message = f"stream() returned a {type(pieces).__name__}. It must yield its pieces."
            raise Refused(message, 500, "model_error")
        yield from _one_by_one(pieces) if hasattr(pieces, "__anext__") else pieces

    def parameter_names(self) -> Collection[str] | None:
        return self._signature[0]

    def setting_names(self) -> Collection[str] | None:
        return _signature(self._stream, "stream")[0] if self._stream else self.parameter_names()

    def _joined(self, instances: list[Any], /, **parameters: Any) -> list[Any]:
        """predict(), for a model that has only stream()."""
        each = [list(filter(bodies.is_sent, self.stream(instance, parameters))) for instance in instances]
        return ["".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces for pieces in each]

    def open_card(self) -> None:
        if self._parts() and not self.moves_itself:
            torch_parts.open_card()

    def to(self, device: str) -> None:
        if self.moves_itself:
            _awaited(self._object.to(device))
        elif device != "cpu":
            torch_parts.move(self._parts(), device)

    def is_on_card(self) -> bool | None:
        # Modules inside another library's object are not moved, since it would still send its inputs to the CPU.
        return torch_parts.any_on_card(self._parts(wrappers=2))

    def _parts(self, wrappers: int = 0) -> list[Any]:
        attributes = [self._object, *getattr(self._object, "__dict__", {}).values(), *vars(type(self._object)).values()]
        return torch_parts.find(attributes, wrappers) or torch_parts.find(vars(self._module).values(), wrappers)


def _find(module: ModuleType, name: str) -> Any:
    if hasattr(module, name):
        return getattr(module, name)
    own = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
    defined_here = [key for key in own if getattr(getattr(module, key), "__module__", None) == module.__name__]
    options = difflib.get_close_matches(name, own, n=1) or defined_here[:10]
    hint = f" Did you mean {' or '.join(options)}?" if options else ""
    raise CannotLoad(f"{module.__file__ or module.__name__} defines no {name}.{hint}")


def _construct(named: Any, files: str) -> Any:
    if inspect.isclass(named) and hasattr(named, "from_path"):
        built = named.from_path(files)
        if built is None:
            raise CannotLoad(f"{named.__name__}.from_path returned None. It must return the model.")
        return built
    if not inspect.isclass(named):
        built = named
    elif isinstance(inspect.getattr_static(named, "load", None), (classmethod, staticmethod)):
        built = _load(named, files)
        return built if hasattr(built, "predict") else _instantiate(named)
    else:
        built = _instantiate(named)
    if callable(getattr(built, "load", None)):
        _load(built, files)
    return built


def _instantiate(kind: type) -> Any:
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise CannotLoad(
            f"{kind.__name__}() is created with no arguments, but is {error}. Give it a default, or read what you "
            "need in load(self, path)."
        ) from None
    except ValueError:  # it has no signature to check
        pass
    return kind()


def _load(owner: Any, files: str) -> Any:
    return _awaited(owner.load(files) if inspect.signature(owner.load).parameters else owner.load())


def _awaited(result: Any) -> Any:
    return _event_loop().run_until_complete(result) if isinstance(result, CoroutineType) else result


def _one_by_one(pieces: Any) -> Generator[Any, None, None]:
    try:
        while True:
            yield _event_loop().run_until_complete(anext(pieces))
    except StopAsyncIteration:
        pass
    finally:
        if isinstance(pieces, AsyncGeneratorType):
            _event_loop().run_until_complete(pieces.aclose())


@cache
def _event_loop() -> Any:
    """One for all of a model's coroutines, since clients that load() opens are tied to it."""
    import asyncio

    return asyncio.new_event_loop()


def _check(parameters: dict[str, Any], known: set[str] | None, required: list[str]) -> None:
    if parameters and known is not None:
        refuse_unknown(parameters, known)
    for name in required:
        if name not in parameters:
            raise Refused(f'This model needs the parameter {name!r}. Send it inside "parameters".')


def _signature(predict: Callable[..., Any], name: str) -> tuple[set[str] | None, list[str]]:
    """The parameters that predict takes (None for any), and those that it must have."""
    try:
        arguments = list(inspect.signature(predict).parameters.values())
    except ValueError:  # compiled functions may have no signature
        return None, []
    if not arguments:
        raise CannotLoad(f"{name} takes no instances. Write predict(instances), with self first in a class.")
    named = [argument for argument in arguments[1:] if argument.kind in _BY_NAME]
    takes_any = any(argument.kind is inspect.Parameter.VAR_KEYWORD for argument in arguments)
    required = [argument.name for argument in named if argument.default is inspect.Parameter.empty]
    return None if takes_any else {argument.name for argument in named}, required
