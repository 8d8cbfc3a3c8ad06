"""What an image's environment is made from. Only this goes into the step that installs, so edits leave it cached."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from stoker.host import mlflow_folder
from stoker.host.envs.imported import as_installed, imported_packages
from stoker.host.envs.interpreter import refuse_old
from stoker.host.envs.recipe import Contents, Recipe, read_recipe
from stoker.host.envs.requirements import package_names
from stoker.host.envs.uv_settings import PROJECT_FILES, project_settings
from stoker.host.sources import Source
from stoker.images.command import Command
from stoker.images.credentials import refuse_passwords
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.worker.messages import MlflowModel, PythonModel

# ONNX Runtime's wheel, unlike torch's, brings CUDA's libraries only if it is asked to.
_ONNX_WITH_CUDA = "onnxruntime-gpu[cuda,cudnn]>=1.21"


@dataclass(frozen=True)
class Packages:
    contents: Contents
    files: set[Path]  # those of the recipe's folder that it needs
    wheel_folders: list[Path]  # those outside that folder

    def text(self) -> str:
        conda = self.contents.conda
        return "\n".join(
            [self.contents.requirements.text(), *self.contents.recipe.setup, *(conda.channels if conda else ())]
        )


def read_packages(
    spec: EndpointSpec, source: Source | Command, code: Path, uses_cards: bool, say: Callable[[str], None]
) -> Packages:
    recipe = Recipe(
        *(spec.python, spec.requirements, spec.conda, spec.setup, code, source.extra),
        driver=None,
        env=spec.env,
        unneeded=source.unneeded,
    )
    if isinstance(source.model, MlflowModel):
        recipe = _as_saved(recipe, Path(source.model.folder))
    refuse_old(recipe.python or "", "python")
    contents, folder = read_recipe(recipe), recipe.folder
    assert folder is not None
    if not (spec.python or spec.setup or _names_packages(recipe)):
        contents = _as_on_a_server(contents, source, say)
    if isinstance(source, Command) and not spec.setup:  # with `setup` comes pip, or a line would find the base's
        contents = replace(contents, recipe=replace(recipe, setup=("pip --version",)))
    requirements = contents.requirements
    if outside := next((path for path in contents.paths if path.is_absolute()), None):
        raise SpecError(f"`requirements` names {outside}, which a build can't see. Move it into the project.")
    if source.extra == "onnx" and uses_cards and not _chooses_onnx_runtime(contents):
        requirements.wanted.append(_ONNX_WITH_CUDA)
    links = [value for name, value in requirements.options if name == "find-links" and value.startswith("/")]
    requirements.options[:] = [option for option in requirements.options if option[1] not in links]

    named = {*contents.paths, *(map(Path, PROJECT_FILES) if project_settings(folder) else ())}
    named |= {Path(name) for name in (contents.conda.channels if contents.conda else ()) if name.startswith("./")}
    files = {file for path in named for file in (folder / path, *(folder / path).rglob("*")) if file.is_file()}
    packages = Packages(contents, {file.relative_to(folder) for file in files}, list(map(Path, links)))
    refuse_passwords(packages.text(), "`requirements`, `conda` or `setup`")
    refuse_passwords(str(project_settings(folder)), "The project's table of uv settings")
    return packages


def _names_packages(recipe: Recipe) -> bool:
    return recipe.requirements is not None or recipe.conda is not None


def _as_on_a_server(contents: Contents, source: Source | Command, say: Callable[[str], None]) -> Contents:
    """Where it would load with the packages beside Stoker. Their versions give way if they can't be had."""
    found = imported_packages(source.model) if isinstance(source.model, PythonModel) else []
    if isinstance(source, Command):
        found = source.packages()
    if source.extra == "sklearn" and (pickled_by := as_installed("scikit-learn")):
        found.append(pickled_by)
    if found:
        say(f"It has no `requirements`, so it gets these, as they are installed here: {', '.join(found)}")
    return replace(contents, needs=(*contents.needs, *found))


def _as_saved(recipe: Recipe, folder: Path) -> Recipe:
    """With what MLflow wrote down, unless the endpoint names packages of its own."""
    if recipe.setup or _names_packages(recipe):
        return recipe
    saved_with = mlflow_folder.saved_with_python(folder)
    recipe = replace(recipe, python=recipe.python or saved_with)
    has_list = (folder / "requirements.txt").is_file()
    return replace(recipe, requirements="requirements.txt", folder=folder) if has_list else recipe


def _chooses_onnx_runtime(contents: Contents) -> bool:
    lines = [*contents.requirements.wanted, *(contents.conda.packages if contents.conda else ())]
    return any(name.startswith("onnxruntime") for name in package_names(lines))
