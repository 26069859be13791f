"""`hornbeam serve`."""

import errno
import json
import os
import socket
import sys
import threading
import warnings
from typing import Annotated, Any

from typer import Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.explain import Tests
from hornbeam.cli.plan import CheckCosts, CostsTable, RepairCosts, with_cost_flags
from hornbeam.errors import InputError, require_extra

_MAX_CONNECTIONS = 256


def serve(
    network_file: options.NetworkFile,
    *,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port; 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    targets: options.Targets = None,
    targets_file: options.TargetsFile = None,
    tests: Tests = None,
    repair_costs: RepairCosts = None,
    check_costs: CheckCosts = None,
    costs_table: CostsTable = None,
    memory_mb: options.MemoryMb = options.DEFAULT_MEMORY_MB,
    encoding: options.Encoding = None,
    parent_order: options.ParentOrder = None,
) -> None:
    """Diagnose in a browser, on this machine only. The address is printed, and Ctrl-C stops the server."""
    require_extra("serve", "starlette", "uvicorn", "jinja2", "matplotlib", purpose="hornbeam serve")

    import webbrowser

    import uvicorn

    from hornbeam.cli.evidence import parse_targets
    from hornbeam.progress import hiding_progress
    from hornbeam.serve.app import make_app
    from hornbeam.serve.guard import HOST, Guard
    from hornbeam.serve.questions import Questions
    from hornbeam.serve.view import answer_html

    network = hb.read_network(network_file, encoding=encoding, parent_order=parent_order)
    chosen = parse_targets(network, targets or (), targets_file)
    flags = {"--costs": [costs_table], "--repair-cost": repair_costs, "--cost": check_costs}
    words = [word for flag, texts in flags.items() for text in texts or () if text for word in (flag, text)]
    priced = with_cost_flags(network, costs_table, repair_costs, check_costs)
    costs = {
        node.name: node.cost
        for node in priced.nodes
        if node.cost is not None and node.cost != network[node.name].cost
    }
    among = [network[name].name for name in tests] if tests else None
    questions = Questions(priced, network_file, chosen, memory_mb, words, costs, among)
    app = make_app(questions)
    with _listening(HOST, port) as listener, hiding_progress():
        guard = Guard(app, listener.getsockname()[1])
        # One answer loads all that the first click would wait for.
        example = Questions(hb.examples.network("car"), network_file, None, memory_mb)
        answer_html(example, json.dumps({"evidence": {"engine": "dead"}, "replace": ["tank"]}).encode())
        warnings.simplefilter("ignore", hb.HornbeamWarning)  # An answer carries its own notes.

        print(
            "Ready. Only this address gets in, and only from this machine. Ctrl-C stops it.", file=sys.stderr
        )
        print(guard.address, flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[guard.opening_address], daemon=True).start()
        # The access log would hold the token.
        quiet: dict[str, Any] = {
            "log_config": None,
            "log_level": "error",
            "access_log": False,
            "server_header": False,
        }
        config = uvicorn.Config(
            guard, ws="none", lifespan="off", proxy_headers=False, limit_concurrency=_MAX_CONNECTIONS, **quiet
        )
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = "is in use"
        else:
            cause = f"cannot be opened: {os.strerror(error.errno or 0)}"
        raise InputError(f"Port {port} {cause}. Choose another with --port, or leave that out.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each small reply waits 40 ms.
    return listener
