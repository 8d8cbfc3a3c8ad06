"""A container's `env` and `envFrom`, and what $(NAME) stands for in it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from stoker.importing.entry import Refusal, Value
from stoker.importing.fields import Field
from stoker.importing.shell import Reference, Word, text_of
from stoker.importing.surroundings import Surroundings
from stoker.manifests.conventions import PROJECT
from stoker.manifests.objects import name_of, namespace_of
from stoker.spec.errors import SpecError
from stoker.spec.names import VARIABLE_PATTERN, parse_variable_name

_MOST_SUBSTITUTED = 2**17  # characters in one container, where references to references can double them
_REFERENCE = re.compile(r"\$\$|\$\(([^)]{0,256})\)")
_OF_THE_CLUSTER = re.compile(r"\w+_SERVICE_(HOST|PORT\w*)|JOB_COMPLETION_INDEX|NB_PREFIX")
_OF_CARDS = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")


@dataclass
class Variables:
    env: dict[str, Value] = field(default_factory=dict)
    secrets: dict[str, Value] = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)
    has_unknown: bool = False  # an `envFrom` is not at hand, so any name may be set
    told: Collection[str] = ()  # those that Stoker sets, whatever `env` says
    substituted: int = 0

    def set(self, name: str, value: Value, is_secret: bool = False) -> None:
        """A later one takes the place of an earlier."""
        self.forget(name)
        try:
            parse_variable_name(name)
        except SpecError as error:
            return value.source.lose(str(error))
        if name in _OF_CARDS:
            if value.value not in ("void", "none"):
                value.source.lose("Stoker gives a workload just the cards that its `gpu` asks for.")
            return None
        self.lost.discard(name)
        (self.secrets if is_secret else self.env)[name] = value
        return None

    def forget(self, name: str) -> None:
        self.env.pop(name, None)
        self.secrets.pop(name, None)
        self.lost.add(name)

    def expanded(self, text: str, keeps_names: bool = False) -> Word:
        """As a kubelet would, which leaves a reference to a variable that is not set as it is."""
        pieces: list[str | Reference] = []
        end = 0
        for match in _REFERENCE.finditer(text):
            pieces += [text[end : match.start()], self._piece(match, keeps_names)]
            end = match.end()
        return [*pieces, text[end:]]

    def is_carried(self, name: str) -> bool:
        return name in self.env or name in self.secrets or name in self.told

    def _piece(self, match: re.Match[str], keeps_names: bool) -> str | Reference:
        if (name := match[1]) is None:
            return "$"
        if name in self.env and not keeps_names:
            return self._value_of(name)
        is_set = self.has_unknown or name in self.lost or self.is_carried(name) or _OF_THE_CLUSTER.fullmatch(name)
        return Reference(name) if is_set and re.fullmatch(VARIABLE_PATTERN, name) else match[0]

    def _value_of(self, name: str) -> str:
        text = str(self.env[name].value)
        self.substituted += len(text)
        if self.substituted > _MOST_SUBSTITUTED:
            why = f"With $({name}), references stand for more than the limit of {_MOST_SUBSTITUTED:,} characters."
            raise Refusal(self.env[name].source, f"{why} Put long text in a file.")
        return text


def names_in(container: Field) -> set[str]:
    return {each["name"].text for each in container.part["env"].items()}


def is_exported(container: Field) -> bool:
    """Whether `stoker export` wrote it for a job, with the variables that Stoker would have set."""
    return "STOKER_RUN" in names_in(container)


def references_in(*words: Word) -> list[str]:
    return list(dict.fromkeys(each.variable for word in words for each in word if isinstance(each, Reference)))


def env_keys(variables: Variables) -> dict[str, object]:
    is_plain = all(name == each.value for name, each in variables.secrets.items())
    return {"env": variables.env, "secrets": list(variables.secrets.values()) if is_plain else variables.secrets}


def read_variables(container: Field, document: Field, around: Surroundings, told: Collection[str] = ()) -> Variables:
    found = Variables(told=told)
    for source in container["envFrom"].items():
        _read_all(source, found, document, around)
    for item in container["env"].items():
        if not (name := item["name"].text()):
            continue
        if name in told:
            item.take()
            if not is_exported(container):
                item.lose(f"Stoker sets {name} itself.")
        elif item["valueFrom"]:
            _read_reference(name, item, found, document, around)
        elif (value := text_of(word := found.expanded(item["value"].text()))) is None:
            found.forget(name)
            item.lose(f"{name} is made from $({references_in(word)[0]}), which `env` can't do. Export it in `run`.")
        else:
            found.set(name, Value(value, item))
    return found


def _read_reference(name: str, item: Field, found: Variables, document: Field, around: Surroundings) -> None:
    secret, setting = item["valueFrom"]["secretKeyRef"], item["valueFrom"]["configMapKeyRef"]
    found.forget(name)
    if secret["name"].text() and secret["key"].text():
        found.set(name, Value(_secret(name, secret["name"].text(), secret["key"].text(), document, around), item), True)
        if secret["optional"].flag():
            secret["optional"].lose("Stoker starts it only once the secret is set.")
    elif setting:
        holder, key = around.named("ConfigMap", setting["name"].text(), document), setting["key"].text()
        if holder is not None and key in holder["data"]:
            setting["optional"].flag()
            found.set(name, Value(holder["data"][key].text(), item))
        else:
            item.lose(
                f"{name} comes from the ConfigMap {setting['name'].text()}. Import that with it, or set it in `env`."
            )
    else:
        item.lose(f"Stoker has no such source for {name}. Set it in `env`, or work it out in `run`.")


def _read_all(source: Field, found: Variables, document: Field, around: Surroundings) -> None:
    kind, reference = ("Secret", source["secretRef"]) if source["secretRef"] else ("ConfigMap", source["configMapRef"])
    holder, prefix = around.named(kind, reference["name"].text(), document), source["prefix"].text()
    if holder is None:
        found.has_unknown = True
        key = "secrets" if kind == "Secret" else "env"
        return source.lose(
            f"The {kind} {reference['name'].text()} is not among the files. Import it too, or name its keys in `{key}`."
        )
    reference["optional"].flag()
    keys: Mapping[str, Field] = holder["data"].entries() | holder["stringData"].entries()
    for key, each in keys.items():
        value = _secret(prefix + key, name_of(holder.part), key, document, around) if kind == "Secret" else each.text()
        found.set(prefix + key, Value(value, source if kind == "Secret" else each), kind == "Secret")
    return None


def _secret(variable: str, holder: str, key: str, document: Field, around: Surroundings) -> str:
    is_stokers = holder == document.part["metadata"]["labels"][PROJECT].text
    return around.secrets.of_key(variable, namespace_of(document.part), holder, key, is_stokers)
