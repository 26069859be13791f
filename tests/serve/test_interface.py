import itertools
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import hornbeam as hb
from hornbeam.parallel.cancellation import checkpoint
from hornbeam.serve import app
from hornbeam.serve.questions import Questions
from tests.cli.conftest import cli
from tests.serve.conftest import ask

__all__ = ["cli"]  # a fixture

ASIA = hb.examples.network("asia")


def test_answers_are_the_command_lines_with_many_clients_at_once(serve, cli):
    address, cases = serve(ASIA).address, list(itertools.product(["yes", "no"], repeat=3))
    names = ("xray", "dysp", "smoke")
    flags = [
        " ".join(f"-e {name}={state}" for name, state in zip(names, case, strict=True)) for case in cases
    ]
    for command, more, fields in (
        ("explain", "-t lung=yes -t bronc -k 2", {"targets": {"lung": ["yes"], "bronc": None}, "k": 2}),
        ("posteriors", "--after bronc=no", {"after": {"bronc": "no"}}),
    ):
        bodies = [{"evidence": dict(zip(names, case, strict=True)), **fields} for case in cases]
        with ThreadPoolExecutor(8) as clients:
            replies = list(clients.map(ask, itertools.repeat(f"{address}api/{command}"), bodies * 5))
        assert [each.json for each in replies] == [
            cli(f"{command} asia.bif {each} {more} --json").json for each in flags
        ] * 5


def test_a_case_file_and_a_reports_command_repeat_the_answer(serve, cli):
    address, case = serve(ASIA, {"lung": ["yes"]}).address, {"evidence": {"xray": "yes"}}
    Path("case.csv").write_bytes(ask(f"{address}api/case", case).body)
    assert cli("explain asia.bif --cases case.csv --json").json["cases"][0]["evidence"] == case["evidence"]
    report = ask(f"{address}api/report", case | {"targets": ["lung", "tub"]}).body.decode()
    assert "explain net.xdsl -e xray=yes -t lung=yes -t tub" in report.replace("<span>", "").replace(
        "</span>", ""
    )


def test_the_commands_tests_and_costs_hold_for_the_page_and_a_reports_command(serve):
    address = serve(ASIA, check_costs={"smoke": 10.0}, tests=["smoke", "asia"]).address
    case = {"evidence": {"xray": "yes"}}
    assert {each["variable"] for each in ask(f"{address}api/explain", case).json["next_tests"]} == {
        "smoke",
        "asia",
    }
    assert f'data-check="{ASIA.names.index("dysp")}"' not in ask(f"{address}answer", case).json["html"]
    report = ask(f"{address}api/report", case).body.decode().replace("<span>", "").replace("</span>", "")
    assert "-e xray=yes --test smoke --test asia --cost smoke=10.0" in report


def test_a_result_that_no_draw_had_is_not_shown_as_impossible(serve, monkeypatch):
    monkeypatch.setattr("hornbeam.inference.engines._SMALL_CIRCUIT_BYTES", 1)
    kind = hb.Node("kind", ["a", "b", "c"], [0.3, 0.3, 0.4])
    rows = [[0.9, 0.1 - 1e-9, 1e-9], [0.5, 0.5, 0], [0.1, 0.9, 0]]
    network = hb.Network([kind, *(hb.Node(name, ["x", "y", "z"], rows, parents=[kind]) for name in "st")])
    page = ask(f"{serve(network).address}answer", {"evidence": {"s": "x"}}).json["html"]
    assert ">rare<" in page and ">0%<" not in page
    assert "kind=a" in page and "data-replace" not in page  # No state is normal, so there is none to restore.


def test_only_the_printed_address_gets_in(serve):
    guard = serve(ASIA)
    parts = urlsplit(address := guard.address)
    for path in "", "api/network", "page.js", parts.path[1:-2] + "/", "%ff/", "x/../" + parts.path[1:]:
        refused = ask(f"http://{parts.netloc}/{path}")
        assert refused.status == 403 and parts.path[1:-1].encode() not in refused.body
    for headers in (
        {"Host": "example.org"},
        {"Host": "localhost:1"},
        {"Origin": "http://example.org"},
        {"Origin": "null"},
    ):
        assert ask(f"{address}api/explain", {}, **headers).status == 403
    for path in "../../pyproject.toml", "app.py", "answer.html", "page.js/":
        assert ask(address + path).status == 404
    page = ask(address, Host=f"localhost:{parts.port}")
    assert page.status == 200 and "default-src 'none'" in page.headers["content-security-policy"]
    assert not any(name.startswith("access-control") for name in page.headers)
    assert (
        ask(address[:-1]).headers["location"] == ask(guard.opening_address).headers["location"] == parts.path
    )
    assert ask(guard.opening_address).status == 403


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "JSON"),
        (b"\xff\xfe\xfd", 400, "JSON"),
        (b"[" * 100_000, 400, "JSON"),
        ([], 400, "JSON object"),
        (b'{"evidence": {"xray": "yes", "xray": "no"}}', 400, "'xray' twice"),
        ({"evidnce": {}}, 400, "'evidence'"),
        ({"evidence": {"xray": "yse"}}, 400, "'yes'"),
        ({"k": 1000}, 400, "20"),
        ({"memory_mb": 10**6}, 400, "no field"),
        ({"evidence": {"lung": "yes", "xray": "no", "either": "no"}}, 422, "lung=yes and either=no cannot"),
        (b" " * (app.MAX_BYTES + 1), 413, "bytes"),
        (iter([b" " * 2**17] * 3), 413, "bytes"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | int) else "",
)
def test_a_bad_request_gets_its_cause(serve, body, status, cause):
    reply = ask(f"{serve(ASIA).address}api/explain", body)
    assert reply.status == status and cause in reply.json["error"]


def test_no_value_of_the_wrong_type_is_a_failure_of_the_server(serve):
    address, failures = serve(ASIA).address, []
    odd = [
        True,
        -1,
        1e308,
        10**400,
        "",
        "\ud800",
        [],
        [[]],
        [{}],
        [None],
        {},
        {"a": {}},
        {"yes": []},
        {"yes": 10**400, "no": 1},
        [10**400, 1],
    ]
    values = odd + [{"xray": each} for each in odd]
    for path, fields in {
        "api/explain": "evidence targets k max_size min_posterior faults_only skip_implied "
        "among costs replace",
        "api/posteriors": "evidence targets after",
        "api/case": "evidence targets",
        "answer": "evidence targets replace",
    }.items():
        for field, value in itertools.product(fields.split(), values):
            if (reply := ask(address + path, {"evidence": {"dysp": "yes"}, field: value})).status not in (
                200,
                400,
            ):
                failures.append((path, field, str(value)[:30], reply.json))
    assert failures == []


def test_work_is_refused_past_its_limits_and_stops_when_nobody_waits(serve, monkeypatch):
    started, stopped = threading.Semaphore(0), threading.Semaphore(0)

    def endless(self, body):
        started.release()
        try:
            while True:
                checkpoint()
                time.sleep(0.01)
        finally:
            stopped.release()

    monkeypatch.setattr(Questions, "explain", endless)
    monkeypatch.setattr(app, "MAX_REQUESTS", 1)
    parts = urlsplit(address := f"{serve(ASIA).address}api/explain")
    with socket.create_connection((parts.hostname, parts.port)) as client:
        client.sendall(
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nContent-Length: 2\r\n\r\n{{}}".encode()
        )
        assert started.acquire(timeout=60) and ask(address, {}).status == 429
    assert stopped.acquire(timeout=60)
    monkeypatch.setattr(app, "MAX_REQUESTS", 2)
    monkeypatch.setattr(app, "MAX_SECONDS", 0.2)
    assert ask(address, {}).status == 503 and stopped.acquire(timeout=60)


def test_the_command_prints_only_its_address_and_stops_on_ctrl_c(cli):
    with subprocess.Popen(
        [sys.executable, "-m", "hornbeam", "serve", "asia.bif", "--no-browser"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert ask(f"{address}api/network").json["variables"][0]["name"] == "asia"
            assert "is in use" in cli(f"serve asia.bif --port {urlsplit(address).port}").refusal
            server.send_signal(signal.SIGINT)
            out, err = server.communicate(timeout=60)
        finally:
            server.kill()
    assert server.returncode == 130 and not out and "Ready" in err and "Traceback" not in err


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert '".[serve]"' in cli("serve asia.bif").refusal
