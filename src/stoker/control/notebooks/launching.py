"""How JupyterLab is installed and started."""

import hashlib
import importlib.util
import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from stoker.control.notebooks.folders import NotebookFolders
from stoker.core.hosted.limits import Limits
from stoker.core.notebook_processes import JUPYTERS_OWN
from stoker.extras import how_to_install
from stoker.pools.tasks import Folder, Log, Order
from stoker.spec.errors import SpecError
from stoker.spec.hours import HoursKeys
from stoker.spec.notebook import NotebookSpec
from stoker.spec.pool import PoolSpec
from stoker.store.notebooks import NotebookRecord, Seat
from stoker.store.records import RevisionRecord

GRACE_SECONDS = 10

# It is read by whichever JupyterLab the environment or the image has, in place of any other configuration.
_CONFIGURATION = """\
# Stoker writes this at each start.
import atexit, os, shutil, tempfile

c.IdentityProvider.token = {token!r}
c.IdentityProvider.cookie_name = "stoker-jupyter"
c.IdentityProvider.cookie_options = dict(path="/never-sent")  # each request comes with the token
c.ServerApp.ip = {ip!r}
c.ServerApp.port = {port}
c.ServerApp.port_retries = 0
c.ServerApp.root_dir = os.environ["STOKER_NOTEBOOK"]
os.chdir(os.environ["STOKER_NOTEBOOK"])
c.ServerApp.allow_root = c.ServerApp.allow_remote_access = c.ServerApp.trust_xheaders = True
c.ServerApp.open_browser = c.LabApp.open_browser = False
c.ServerApp.terminado_settings = dict(shell_command={bash!r} if shutil.which("bash") else ["sh"])
os.environ.setdefault("PS1", r"\\W\\$ ")
# Or else tmux would run its commands in whichever notebook of this user began it, on that one's cards.
if {shares_the_machine} and "TMUX_TMPDIR" not in os.environ:
    os.environ["TMUX_TMPDIR"] = tempfile.mkdtemp(prefix="stoker-tmux-")  # a socket's path has to be short
    atexit.register(shutil.rmtree, os.environ["TMUX_TMPDIR"], ignore_errors=True)
c.FileContentsManager.delete_to_trash = False  # that would be the server's user's
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
news = "@jupyterlab/apputils-extension:announcements"
hook = lambda _, page: dict(page, disabledExtensions=[*page.get("disabledExtensions", ()), news])
c.ServerApp.tornado_settings = dict(page_config_hook=hook)
# A tab sends these by itself. Each would count as activity, and leave a busy kernel marked as idle.
c.MappingKernelManager.untracked_message_types.extend(
    ["iopub_welcome", "usage_request", "create_subshell_request", "delete_subshell_request", "list_subshell_request"]
)
"""
_OWN_FOLDERS = {
    "JUPYTERLAB_SETTINGS_DIR": "lab",
    "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
    "IPYTHONDIR": "ipython",
}
_NOT_IN_THE_IMAGE = "This image has no jupyter-lab on its PATH. Add jupyterlab to it, or leave the image out."
_NOT_IN_THE_RUNTIME = "The runtime image was built without JupyterLab. Give the notebook `requirements` or an `image`."
_IN_A_VARIABLE = "STOKER_JUPYTER"
# Its configuration and its sockets' keys stay off the volume, so that it starts even when that is full.
_IN_A_POD = (
    'own=$(mktemp -d) && mkdir -p "$STOKER_NOTEBOOK/files" "$STOKER_NOTEBOOK/settings" || exit',
    f'printf %s "${_IN_A_VARIABLE}" > "$own/{JUPYTERS_OWN}"',
    f"unset {_IN_A_VARIABLE}",
    'export JUPYTER_CONFIG_DIR="$STOKER_NOTEBOOK/settings"',
    'export STOKER_NOTEBOOK="$STOKER_NOTEBOOK/files"',
)


def pool_elsewhere(spec: NotebookSpec, pools: Mapping[str, PoolSpec]) -> PoolSpec | None:
    return pool if (pool := pools.get(spec.pool)) and pool.kind != "local" else None


def require_jupyter(spec: NotebookSpec) -> None:
    if not (spec.is_in_a_container or spec.has_own_environment or importlib.util.find_spec("jupyterlab")):
        raise SpecError(
            "The server has no JupyterLab, and the notebook has neither `requirements` nor an `image` to bring it. "
            + how_to_install("notebooks")
        )


def with_jupyter(spec: NotebookSpec) -> NotebookSpec:
    """It runs in the notebook's own environment, so that its kernels and terminals do."""
    if not spec.has_own_environment:
        return spec
    given = spec.requirements or ()
    lines = (f"-r {shlex.quote(given)}",) if isinstance(given, str) else given
    return spec.model_copy(update={"requirements": (*lines, "jupyterlab")})


def recipe_of(revision: RevisionRecord) -> str:
    """The same for revisions that differ only in their hours, which need no new start."""
    keys = {key: value for key, value in revision.document.items() if key not in HoursKeys.file_keys()}
    return hashlib.sha256(msgspec.json.encode([keys, revision.pins.code, revision.folder], order="sorted")).hexdigest()


def configure(spec: NotebookSpec, folders: NotebookFolders, port: int, token: str) -> None:
    """It blocks. The token goes in a file, since all that a kernel starts would inherit a variable."""
    folders.make()
    file = folders.settings / JUPYTERS_OWN
    file.unlink(missing_ok=True)
    with open(file, "x") as written:
        os.fchmod(written.fileno(), 0o644)  # for an image's own user. The folders above keep the machine's out
        written.write(_configuration(port, token, shares_the_machine=not spec.is_in_a_container))


def order_for(spec: NotebookSpec, seat: Seat, folders: NotebookFolders, log: Log, record: NotebookRecord) -> Order:
    order = Order(
        *(seat.task, (log,), seat.cards, seat.share),
        folders={"STOKER_NOTEBOOK": Folder(folders.files), "JUPYTER_CONFIG_DIR": Folder(folders.settings)},
        grace=GRACE_SECONDS,
        ports=(seat.port, *seat.other_ports),
        run=_command(spec, bool(seat.cluster), seat.is_elsewhere),
        masked=(record.inner_token, record.token),
        is_interactive=True,
    )
    if not seat.cluster:
        return order
    variables = {_IN_A_VARIABLE: _configuration(seat.port, record.inner_token, shares_the_machine=False)}
    return replace(order, variables=variables, folders={"STOKER_NOTEBOOK": Folder(folders.root, volume=folders.volume)})


def order_for_a_platform(seat: Seat, folders: NotebookFolders, log: Log, limits: Limits, now: float) -> Order:
    return Order(
        *(seat.task, (log,)),
        folders={"STOKER_NOTEBOOK": Folder(folders.root, volume=folders.volume)},
        timeout=limits.ends_at and max(limits.ends_at - now, 1),
        idle_limit=limits.idle,
        is_interactive=True,
    )


def _configuration(port: int, token: str, shares_the_machine: bool) -> str:
    # A login would reset PATH, and so may the .bashrc of the server's user.
    ip, bash = ("127.0.0.1", ["bash", "--norc"]) if shares_the_machine else ("0.0.0.0", ["bash"])
    return _CONFIGURATION.format(token=token, ip=ip, port=port, bash=bash, shares_the_machine=shares_the_machine)


def _command(spec: NotebookSpec, is_in_a_pod: bool, is_elsewhere: bool) -> str:
    steps = list(_IN_A_POD) if is_in_a_pod else ['own="$JUPYTER_CONFIG_DIR"']
    # As processes, all notebooks have one home. An image may keep its kernels in its own.
    folders = _OWN_FOLDERS if spec.is_in_a_container else {**_OWN_FOLDERS, "JUPYTER_DATA_DIR": "data"}
    steps += [f'export {variable}="$JUPYTER_CONFIG_DIR/{folder}"' for variable, folder in folders.items()]
    steps.append('export JUPYTER_RUNTIME_DIR="$own/runtime"')
    if spec.is_in_a_container:
        steps.append(f"command -v jupyter-lab >/dev/null || {{ echo {shlex.quote(_NOT_IN_THE_IMAGE)}; exit 1; }}")
        program = "jupyter-lab"
    elif spec.has_own_environment:
        program = "python -m jupyterlab"
    elif is_elsewhere:
        steps.append(f"command -v jupyter-lab >/dev/null || {{ echo {shlex.quote(_NOT_IN_THE_RUNTIME)}; exit 1; }}")
        program = "python -m jupyterlab"
    else:
        steps.append(f'PATH={shlex.quote(os.path.dirname(sys.executable))}:"$PATH"')
        program = f"{shlex.quote(sys.executable)} -m jupyterlab"
    # Not from the notebook's files or the project's, where a random.py would take the library's place.
    return "; ".join([*steps, "cd /", f'exec {program} --config="$own/{JUPYTERS_OWN}"'])
