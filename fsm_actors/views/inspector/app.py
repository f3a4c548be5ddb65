"""The inspector's HTTP: who may ask, and how much.

Every request must name a loopback Host (against DNS rebinding) and come from no other Origin. All but the
page's own scripts and styles, which hold nothing of the world, need the token. The policy lets the page load
only those files, and forbids it to parse any string as HTML.
"""

from __future__ import annotations

import json
import re
import secrets
from importlib.resources import files
from typing import Any, Final

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fsm_actors import limits
from fsm_actors.engine import logs
from fsm_actors.errors import FsmError
from fsm_actors.views.inspector.api import Api
from fsm_actors.views.inspector.query import Query

_HOSTS: Final = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?")  # any port, for the near end of a tunnel
_TYPES: Final = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        self.response = PlainTextResponse(cause, status, {"Connection": "close"})


def make_app(api: Api, token: str) -> ASGIApp:
    static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    async def respond(request: Request) -> Response:
        _check_source(request)
        folder, _, name = request.scope["path"].rpartition("/")
        if folder == "/static" and name in static and (kind := _TYPES.get(name.rpartition(".")[2])):
            _check_method(request, "GET")
            return Response(static[name], media_type=kind)
        _check_token(request, token)
        if folder == name == "":
            _check_method(request, "GET")
            return Response(static["index.html"], media_type="text/html")
        if folder != "/api" or name not in api.calls:
            raise _Refusal(404, "There is no such page.")
        _check_method(request, "POST")
        query = Query(await _read(request))
        try:
            answer = await api.calls[name](query)
        except FsmError as error:
            answer = {"refused": str(error)}  # a mistake at the keyboard is an answer, not a fault of HTTP
        return Response(json.dumps(answer, separators=(",", ":")), media_type="application/json")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await respond(Request(scope, receive))
        except _Refusal as refusal:
            response = refusal.response
        except ClientDisconnect:
            return
        except Exception as error:
            logs.report("error", "the inspector could not answer", path=scope["path"], exc_info=error)
            response = PlainTextResponse(f"The inspector could not answer ({type(error).__name__}).", 500)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    return app


def _check_source(request: Request) -> None:
    host = request.headers.get("host", "").lower()
    if not _HOSTS.fullmatch(host):
        raise _Refusal(403, "The inspector answers only at 127.0.0.1 or localhost.")
    if any(origin != f"http://{host}" for origin in request.headers.getlist("origin")):
        raise _Refusal(403, "The inspector answers only its own page.")


def _check_token(request: Request, token: str) -> None:
    given = request.headers.get("authorization", "").removeprefix("Bearer ") or request.query_params.get("token", "")
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        raise _Refusal(403, "The token is missing or wrong. Open the whole URL that the program printed.")


def _check_method(request: Request, method: str) -> None:
    if request.method != method:
        refusal = _Refusal(405, f"Use {method}.")
        refusal.response.headers["Allow"] = method
        raise refusal


async def _read(request: Request) -> dict[str, Any]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.REQUEST_BYTES:
            raise _Refusal(413, f"A request has at most {limits.REQUEST_BYTES:,} bytes.")
    try:
        values = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise _Refusal(400, "A request is a JSON object.")
    return values
