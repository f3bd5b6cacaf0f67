"""Serve the page on loopback, to whoever has its address and to no other web page."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from bokeh.settings import settings as bokeh_settings
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cloudtracks.errors import CloudtracksError
from cloudtracks.review.actions import Action, Sitting
from cloudtracks.review.pictures import Look, empty_plot, picture_of

HOST = "127.0.0.1"

_MOST_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer:
    """It listens as soon as it is made, on any free port unless given one.

    Attributes:
        address: The page. It holds a secret, without which nothing is served.
        one_use_address: Leads to the page once. It is for a browser's command line, which others can read.
    """

    def __init__(self, sitting: Sitting, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            raise CloudtracksError(f"Port {port} is taken or forbidden. Give another --port.") from error
        self._sitting, self._one_at_a_time = sitting, asyncio.Lock()
        self._secret, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._keys = {self._secret.encode(), ticket.encode()}
        root = f"http://{HOST}:{self._socket.getsockname()[1]}"
        self.address, self.one_use_address = f"{root}/{self._secret}/", f"{root}/{ticket}"
        bokeh = bokeh_settings.bokehjs_path() / "js" / "bokeh.min.js"
        page = [
            Route("/act", self._act, methods=["POST"]),
            Route("/picture", self._picture, methods=["POST"]),
            Route("/plot", lambda request: JSONResponse(empty_plot())),
            Route("/bokeh.js", lambda request: FileResponse(bokeh)),
            Mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True)),
        ]
        app = Starlette(
            routes=[Route(f"/{ticket}", self._admit), Mount(f"/{self._secret}", routes=page)],
            middleware=[
                # A hostile site can give its own name this address. Its requests then bear that name.
                Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
                Middleware(BaseHTTPMiddleware, dispatch=self._guard),
            ],
        )
        self._server = uvicorn.Server(
            uvicorn.Config(
                app, log_config=None, access_log=False, proxy_headers=False, ws="none", lifespan="off"
            )
        )

    def run(self) -> None:
        """Until Ctrl+C or `stop`."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    async def _guard(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        key = request.url.path.removeprefix("/").partition("/")[0].encode()
        own = f"http://{request.headers['host']}"
        size = request.headers.get("content-length", "" if request.method == "POST" else "0")
        response: Response
        if not any(secrets.compare_digest(key, known) for known in self._keys):
            response = PlainTextResponse("Open the whole address that `cloudtracks review` printed.", 403)
        elif request.headers.get("origin", own) != own:
            response = PlainTextResponse("Only the review page itself may ask this.", 403)
        elif not size.isdecimal() or int(size) > _MOST_BYTES:
            response = PlainTextResponse("That request is too large.", 413)
        else:
            response = await answer(request)
        response.headers.update(_HEADERS)
        return response

    async def _admit(self, request: Request) -> Response:
        self._keys = {self._secret.encode()}
        return RedirectResponse(f"/{self._secret}/")

    async def _act(self, request: Request) -> Response:
        body = await request.body()
        async with self._one_at_a_time:
            return await _explained(
                lambda: JSONResponse(self._sitting.take(Action.model_validate_json(body)))
            )

    async def _picture(self, request: Request) -> Response:
        body = await request.body()

        def draw() -> Response:
            look = Look.model_validate_json(body)
            return Response(
                picture_of(self._sitting.reviewer.load(look.granule_id), look), media_type="image/jpeg"
            )

        return await _explained(draw)


async def _explained(work: Callable[[], Response]) -> Response:
    try:
        return await run_in_threadpool(work)
    except ValidationError as error:
        return PlainTextResponse(f"That request cannot be read: {error.errors()[0]['msg']}.", 400)
    except CloudtracksError as error:
        return PlainTextResponse(str(error), 409)
