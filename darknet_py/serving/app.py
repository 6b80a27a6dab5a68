"""The routes: ours, DeepStack's, and the page."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from darknet_py.errors import shorten
from darknet_py.results.detections import Detections
from darknet_py.serving.access import Access
from darknet_py.serving.desk import Desk
from darknet_py.serving.uploads import Uploads

_FRIGATES_ROOM = 20
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'"
}


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def _refusal(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):  # the client has left
        return Response(status_code=400)
    return _json({"success": False, "error": error.detail}, error.status_code, error.headers)


def _fraction(text: str, name: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise HTTPException(400, f"{name} is a fraction from 0 to 1, not '{shorten(text)}'.")


def _predictions(found: Detections) -> list[dict[str, Any]]:
    return [
        {"label": one["label"], "confidence": one["confidence"]}
        | dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, one["box"]), strict=True))
        for one in found.to_dict()["detections"]
    ]


def make_app(desk: Desk, access: Access) -> Starlette:
    uploads, page = Uploads(), Path(__file__).with_name("page.html").read_text("utf-8")

    async def search(request: Request, threshold: str) -> tuple[Detections, bool]:
        """Also return whether the request gave the field that is named `threshold`."""
        access.check_origin(request)
        async with uploads.taken(request) as upload:
            access.check_key(request, upload.fields)
            if not upload.data:
                raise HTTPException(
                    400,
                    "There is no image. Send its bytes as the body, or upload it as the form "
                    "field 'image'. Paths and URLs are not taken.",
                )
            text = upload.fields.get(threshold)
            conf = _fraction(text, threshold) if text else desk.settings.conf
            return await desk.search(upload, conf, request.is_disconnected), bool(text)

    async def detect(request: Request) -> Response:
        found, _ = await search(request, "conf")
        return _json(found.to_dict())

    async def deepstack(request: Request) -> Response:
        found, has_threshold = await search(request, "min_confidence")
        # Frigate, the one client that sends no threshold, fails on more than it has room for.
        kept = found if has_threshold else found[:_FRIGATES_ROOM]
        return _json({"success": True, "predictions": _predictions(kept)})

    async def health(request: Request) -> Response:
        return _json({"status": "ok"})

    async def home(request: Request) -> Response:
        return HTMLResponse(page.replace("{conf}", str(desk.settings.conf)), headers=_PAGE_HEADERS)

    routes = [
        Route("/", home),
        Route("/health", health),
        Route("/detect", detect, methods=["POST"]),
        Route("/v1/vision/detection", deepstack, methods=["POST"]),
        Route("/v1/vision/custom/{model}", deepstack, methods=["POST"]),
    ]
    return Starlette(
        routes=routes, exception_handlers={HTTPException: _refusal, ClientDisconnect: _refusal}
    )
