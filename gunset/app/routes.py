"""The app's addresses, and the guard in front of them."""

import json
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gunset.app import replies
from gunset.app.actions import Action, chosen_keys, decide, save_selection
from gunset.app.library import Library, Pending
from gunset.app.listing import Key, Listing, View, list_view
from gunset.core.errors import GunsetError, WorkspaceBusy
from gunset.core.settings import explain

_OWN_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # An image that is taken down must not live on in a browser's cache.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BODY_BYTES, _KEPT_LISTINGS, _LOADING_WAIT_S = 50_000_000, 4, 0.5


class _Stretch(BaseModel):
    """With `counts`, the reply also has those of the sidebar. With `around`, the stretch holds that file, if listed."""

    view: View
    start: int = Field(0, ge=0, lt=2**31)
    count: int = Field(120, ge=0, le=5000)
    counts: bool = False
    around: str = ""


class _File(BaseModel):
    file: str
    other: str = ""


class _Pixels(BaseModel):
    file: str
    side: int | None = Field(None, ge=1, le=2048)
    region: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    condition: str = "clean"


class Api:
    """It answers from `library`, once that has been set. `make_workspace` is given where one can be made."""

    def __init__(self) -> None:
        self.library: Library
        self.is_ready = threading.Event()
        self.failure: str | None = None
        self.make_workspace: Callable[[str], None] | None = None
        self._listings: dict[tuple[View, int], Listing] = {}

    def state(self, _: Any) -> Any:
        if self.library.live:
            self.library.live.refresh()
        return replies.describe_state(self.library) | {"offers_workspace": self.make_workspace is not None}

    def choices(self, _: Any) -> Any:
        from gunset.evaluation.distortions.conditions import SUITES
        from gunset.formats.writing import FORMATS

        return {"conditions": SUITES["all"], "formats": list(FORMATS), "format": self.library.index.dataset.format}

    def items(self, body: Any) -> Any:
        asked = _Stretch.model_validate(body)
        revision = replies.describe_state(self.library)["revision"]
        listing = self._listing(asked.view)
        reply = {"total": len(listing.rows), "stamp": listing.stamp(), "facts": listing.facts, "revision": revision}
        start, row = asked.start, listing.index.files.get_indexer([asked.around])[0]
        if len(places := (listing.rows == row).nonzero()[0]):
            reply["found"], start = int(places[0]), max(0, int(places[0]) - asked.count // 2)
        reply |= {"start": start, "items": replies.describe_items(listing, start, asked.count)}
        return reply | (replies.count_view(self.library, listing, asked.view) if asked.counts else {})

    def image(self, body: Any) -> Any:
        return replies.describe_image(self.library, _File.model_validate(body).file)

    def overlay(self, body: Any) -> Any:
        asked = _File.model_validate(body)
        return replies.lay_over(self.library, asked.file, asked.other)

    def decisions(self, _: Any) -> Any:
        return [each._asdict() for each in self.library.live.decisions()] if self.library.live else []

    def audit(self, _: Any) -> None:
        self.library.start_audit()

    def retry(self, _: Any) -> None:
        self.library.background.forget_errors()

    def act(self, body: Any) -> Any:
        action, live = Action.model_validate(body), self.library.live
        if live and action.stamp is not None:
            live.refresh()
        listing = None if action.stamp is None else self._listing(action.view)
        keys: list[Key] = chosen_keys(action, listing)
        if action.action in ("save", "workspace") and not action.text.strip():
            raise GunsetError("Name a folder.")
        if action.action == "save":
            return save_selection(self.library, keys, action)
        if action.action == "workspace" and self.make_workspace:
            self.make_workspace(action.text)
            return {"decision": None, "images": 0, "notes": []}
        if live is None:
            raise GunsetError("This is a plain dataset, which gunset never changes; make a workspace of it first.")
        return decide(live, keys, action, listing)._asdict()

    def pixels(self, query: dict[str, Any]) -> Response:
        asked = _Pixels.model_validate(query | {"region": query["region"].split(",") if "region" in query else None})
        content, media_type = replies.render(self.library, asked.file, asked.side, asked.region, asked.condition)
        return Response(content, media_type=media_type)

    def _listing(self, view: View) -> Listing:
        """A scroll asks for many stretches of one listing."""
        key, index = (view, self.library.background.finished), self.library.index
        kept = {old: listing for old, listing in self._listings.items() if listing.index is index}
        if key not in kept:
            kept[key] = list_view(self.library, view)
            self._listings = dict(list(kept.items())[-_KEPT_LISTINGS:])
        return kept[key]


def make_app(api: Api, token: str) -> ASGIApp:
    def endpoint(answer: Callable[[Any], Any]) -> Callable[[Request], Any]:
        async def respond(request: Request) -> Response:
            given = await request.body() if request.method == "POST" else dict(request.query_params)
            return await run_in_threadpool(_answer, api, answer, given)

        return respond

    posted = (api.state, api.choices, api.items, api.image, api.overlay, api.decisions, api.audit, api.retry, api.act)
    routes = [
        *(Route(f"/api/{answer.__name__}", endpoint(answer), methods=["POST"]) for answer in posted),
        Route("/pixels", endpoint(api.pixels)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return _guarded(Starlette(routes=[Mount(f"/{token}", routes=routes)], max_body_size=_MOST_BODY_BYTES), token)


def _answer(api: Api, answer: Callable[[Any], Any], given: Any) -> Response:
    try:
        if not api.is_ready.wait(_LOADING_WAIT_S):
            raise GunsetError(api.failure) if api.failure else Pending("Reading the dataset")
        status, reply = 200, answer(json.loads(given) if isinstance(given, bytes) else given)
    except Pending as pending:
        status, reply = 202, {"pending": str(pending)}
    except WorkspaceBusy as error:
        status, reply = 202, {"busy": str(error)}
    except ValidationError as error:
        status, reply = 400, {"error": explain(error.errors()[0])}
    except (GunsetError, OSError, json.JSONDecodeError) as error:
        status, reply = 400, {"error": str(error)}
    return reply if isinstance(reply, Response) else Response(json.dumps(reply), status, media_type="application/json")


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Another site's page can reach this port, by its number or by a name of its own that points here."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, given = Headers(scope=scope), scope["raw_path"][1:].partition(b"/")[0]
        host = headers.get("host", "")
        name, _, port = host.partition(":")
        is_own = name in _OWN_HOSTS and (port or "0").isdecimal()
        if (
            is_own
            and headers.get("origin") in (None, f"http://{host}")
            and secrets.compare_digest(given, token.encode())
        ):
            await app(scope, receive, send_with_headers)
        else:
            refusal = PlainTextResponse("Open the whole address that 'gunset view' printed.", 403)
            await refusal(scope, receive, send_with_headers)

    return guard
