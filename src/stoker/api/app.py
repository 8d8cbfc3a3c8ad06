"""The application under /api/v1/, and how refusals are answered."""

from collections.abc import Callable
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stoker.api import (
    access,
    calling,
    clouds,
    cost,
    machine,
    notebooks,
    notices,
    runs,
    screens,
    signing_in,
    traffic,
    workloads,
)
from stoker.api.context import Context
from stoker.api.dashboard import Dashboard
from stoker.api.exec import execute
from stoker.api.guard import PREFIX, Guard, error
from stoker.control.errors import Conflict, Forbidden, MissingTrees, NotFound, OverBudget
from stoker.spec.errors import Mistakes, SpecError
from stoker.store.schema import StoreError
from stoker.views import Error

_CODES = {404: "no_such_route", 405: "wrong_method", 413: "body_too_large"}
_ANSWERS: dict[type[Exception], tuple[int, str]] = {
    SpecError: (400, "bad_request"),
    ClientDisconnect: (400, "bad_request"),
    Forbidden: (403, "forbidden"),
    NotFound: (404, "not_found"),
    OverBudget: (409, "budget_spent"),
    Conflict: (409, "conflict"),
    StoreError: (507, "store_failed"),
}


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="Stoker",
        version=version("stoker"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the OpenAPI document; Guard does the checking
        responses={"4XX": {"model": Error}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.add_middleware(Guard, tokens=context.control.tokens, sessions=context.control.sessions)
    app.add_middleware(Dashboard)
    documented = (workloads, runs, notebooks, machine, clouds, access, notices, cost, traffic)
    for module in (*documented, signing_in, screens, calling):
        app.include_router(module.router, prefix=PREFIX)
    app.router.add_websocket_route(f"{PREFIX}/workloads/{{name}}/exec", execute)
    for kind in (*_ANSWERS, MissingTrees, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer_with(lambda text: context.control.secrets.mask.apply(text)))
    return app


def _answer_with(mask: Callable[[str], str]) -> Callable[[Request, Exception], Response]:
    def answer(_: Request, failure: Exception) -> Response:
        if isinstance(failure, Mistakes):
            mistakes = [{"path": mistake.path, "message": mask(mistake.message)} for mistake in failure.mistakes]
            return error(400, "mistakes", mask(str(failure)), mistakes=mistakes)
        if isinstance(failure, MissingTrees):
            return error(409, "missing_snapshots", failure, snapshots=failure.keys)
        if isinstance(failure, RequestValidationError):  # its own text quotes the input, which may be a secret
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in failure.errors()[:20])
            return error(400, "bad_request", "; ".join(faults))
        if isinstance(failure.__cause__, RecursionError):
            return error(400, "bad_request", "The JSON is nested too deeply. Check its brackets.")
        if isinstance(failure, HTTPException):
            code = _CODES.get(failure.status_code, "bad_request")
            return error(failure.status_code, code, f"{failure.detail}. See {PREFIX}/openapi.json.")
        status, code = next(found for kind, found in _ANSWERS.items() if isinstance(failure, kind))
        return error(status, code, mask(str(failure)))

    return answer
