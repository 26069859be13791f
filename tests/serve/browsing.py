"""What a user does on the page, and what it then shows."""

from urllib.parse import parse_qsl

import numpy as np

import hornbeam as hb
from hornbeam.display import format_percent


def plant():
    """Six parts and thirty gauges, whose rows on the page differ in height."""
    rng = np.random.default_rng(0)
    readings = ["normal", "low", "high", "very high", "off the scale", "flickering"]
    nodes = [hb.Node(f"part{n}", ["ok", "bad"], [0.9, 0.1], role="target", faults=["bad"]) for n in range(6)]
    for n in range(30):
        states = readings[: 2 + n % 5]
        table = rng.dirichlet(np.ones(len(states)), (2, 2))
        table[0, 0] = 0.1 * table[0, 0] + 0.9 * np.eye(len(states))[0]
        nodes.append(hb.Node(f"gauge{n}", states, table, parents=[f"part{n % 6}", f"part{(n + 1) % 6}"]))
    return hb.Network(nodes)


def recorded(page):
    """The findings in the page's address."""
    fields = parse_qsl(settled(page).evaluate("location.hash")[1:])
    return {key[2:]: state for key, state in fields if key.startswith("e.")}


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def observe(page, network, name, state, place="#matches"):
    if place == "#matches":
        page.fill("#search", network[name].label or name)
    variable, index = network.names.index(name), network.states[name].index(state)
    page.click(f"{place} [data-variable='{variable}'][data-state='{index}']")
    return settled(page)


def shows(page, network, evidence, **options):
    found = hb.explain(network, evidence, **options)
    page.wait_for_function(
        "n => document.querySelectorAll('#findings li:not(.cleared)').length == n", arg=len(evidence)
    )
    text = settled(page).inner_text(".answer")
    first = found.suspects[0]
    return found.best.in_words in text and format_percent(first.posterior) in page.inner_text("#suspects")
