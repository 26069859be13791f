"""The check of who may ask: a client must have the token, name this machine, and be no other site's page."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_OLD_ADDRESS = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Hornbeam has a new address</title>
<h1>Hornbeam has a new address</h1>
<p>Each start of the server has its own. Your case is safe in this tab's address. To get it back:</p>
<ol>
<li>Copy this tab's address.</li>
<li>Open the address that <code>hornbeam serve</code> printed.</li>
<li>Paste the old address into the search box there.</li>
</ol>
</html>
"""


class Guard:
    """Passes on each request whose path starts with the token, with the token removed."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app, self._token = app, secrets.token_urlsafe(24)
        self._hosts = {f"{HOST}:{port}", f"localhost:{port}"}
        if port == 80:  # A browser leaves out the default port.
            self._hosts |= {HOST, "localhost"}
        # Other users can read a browser's command line, so the browser gets a ticket that works only once.
        self._ticket: str | None = secrets.token_urlsafe(24)
        self.address = f"http://{HOST}:{port}/{self._token}/"
        self.opening_address = f"http://{HOST}:{port}/{self._ticket}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        first, slash, rest = scope["path"][1:].partition("/")
        app = self._refusal(Headers(scope=scope), first) or (self._app if slash else self._to_page())
        await app({**scope, "path": f"/{rest}"}, receive, send_with_headers)

    def _refusal(self, headers: Headers, token: str) -> Response | None:
        """The reply to a request that may not pass, or None. The ticket is redirected to the page."""
        hosts, given = headers.getlist("host"), token.encode(errors="replace")
        if len(hosts) != 1 or hosts[0].lower() not in self._hosts:
            cause = f"This server answers only to the host {HOST} or localhost, at its own port."
        elif any(origin != f"http://{hosts[0]}" for origin in headers.getlist("origin")):
            cause = "This server takes no request from another site."
        elif secrets.compare_digest(given, self._token.encode()):
            return None
        elif self._ticket is not None and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = None
            return self._to_page()
        elif "text/html" in headers.get("accept", ""):
            return HTMLResponse(_OLD_ADDRESS, 403)
        else:
            cause = "Use the address that hornbeam serve printed, which is new at each start."
        return JSONResponse({"error": cause}, 403)

    def _to_page(self) -> Response:
        return RedirectResponse(f"/{self._token}/")
