import contextlib
import http.client
import json
import socket
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from hornbeam.serve.app import make_app
from hornbeam.serve.guard import HOST, Guard
from hornbeam.serve.questions import Questions
from tests.serve.browsing import settled

uvicorn = pytest.importorskip("uvicorn")


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def ask(address, body=None, **headers):
    """GET, or with a body POST."""
    parts = urlsplit(address)
    body = json.dumps(body).encode() if isinstance(body, dict | list) else body
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=300)) as connection:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        response = connection.getresponse()
        return Reply(response.status, dict(response.headers), response.read())


@pytest.fixture
def serve():
    """Start a server of a network in this process, and give its `Guard`."""
    started = []

    def start(network, targets=None, **settings):
        listener = socket.create_server((HOST, 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make_app(Questions(network, "net.xdsl", targets, 1024, **settings))
        guard = Guard(app, listener.getsockname()[1])
        server = uvicorn.Server(uvicorn.Config(guard, ws="none", lifespan="off", log_config=None))
        started.append((server, threading.Thread(target=server.run, args=[[listener]], daemon=True)))
        started[-1][1].start()
        return guard

    yield start
    for server, thread in started:
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture
def visit(browser):
    """Open an address in a new tab. No tab may log an error, or ask another address for anything."""
    problems, context = [], browser.new_context(has_touch=True)
    context.set_default_timeout(300_000)

    def open_tab(address, width=1280):
        page, home = context.new_page(), address.partition("#")[0]
        page.set_viewport_size({"width": width, "height": 800})
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda problem: problems.append(problem))
        page.on(
            "request", lambda each: each.url.startswith((home, "data:", "blob:")) or problems.append(each.url)
        )
        page.goto(address)
        return settled(page)

    yield open_tab
    context.close()
    assert problems == []
