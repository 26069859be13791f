"""Repair plans: their cost beside the optimum and beside replacing the likeliest suspect, and a step's time.

Every plan is followed on simulated systems that it has not seen. In the public networks, a repair costs from
10 to 100 and a look at any leaf from 1 to 10, at random. Only the problem is known at first.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import hornbeam as hb
from benchmarks import mre_protocol
from benchmarks.common import run_parts, timed
from benchmarks.data import networks_at_hand
from benchmarks.diagnosis import faults_of
from benchmarks.garage import Garage, random_network

N_NETWORKS, N_SYSTEMS, N_CARS = 200, 4096, 16_384
# The problems with the most possible causes: 24 in Win95, and 7 or 8 in Tcc.
PROBLEMS = {"Win95": ["Problem1"] * 4, "Tcc": ["n7", "n48", "n50", "n63", "n64", "n78"]}


def standard_score(plan: hb.RepairPlan, costs: np.ndarray) -> float:
    """How many standard errors the stated cost is above the simulated one."""
    error = np.hypot(plan.standard_error, costs.std() / np.sqrt(len(costs)))
    return (plan.expected_cost - costs.mean()) / max(error, 1e-9)


def optimum(data: Path) -> Iterator[list[object]]:
    garages = (
        Garage(random_network(s), {}, {"problem": "bad"}, N_SYSTEMS, 10_000 + s) for s in range(N_NETWORKS)
    )
    yield [f"{N_NETWORKS} random networks", *_beside_the_bound(garages)]


def car(data: Path) -> Iterator[list[object]]:
    garage = Garage(hb.examples.network("car"), {}, {"engine": "dead"}, N_CARS, 10_000)
    yield ["The car", *_beside_the_bound([garage])]


def _beside_the_bound(garages: Iterable[Garage]) -> list[str]:
    excess, scores = [], []
    for garage in garages:
        plan = hb.plan_repair(garage.network, problem={garage.problem: garage.bad_state})
        costs, _ = garage.follow(plan)
        excess.append(costs.mean() / garage.least_cost() - 1)
        scores.append(standard_score(plan, costs))
    return [f"{np.mean(excess):.1%}", f"{max(excess):.1%}", _spread(scores)]


def priced(network: hb.Network, name: str, problem: str, seed: int) -> hb.Network:
    """The network with random costs for its leaves, and for the faults that can cause the problem."""
    rng, faults = np.random.default_rng(seed), faults_of(network, name)
    inner = {parent for parents in network.parents.values() for parent in parents}
    causes, waiting = set(), [problem]
    while waiting:
        causes.add(waiting[-1])
        waiting += set(network.parents[waiting.pop()]) - causes
    nodes = []
    for node in network.nodes:
        if node.name in faults and node.name in causes:
            node = replace(node, faults=faults[node.name], repair_cost=rng.uniform(10, 100))
        elif node.name not in inner and node.name != problem:
            node = replace(node, cost=rng.uniform(1, 10))
        nodes.append(node)
    return hb.Network(nodes)


def step_seconds(network: hb.Network, problem: dict[str, str], seed: int) -> list[float]:
    """The time of each step of a guided run on a new plan, from the call of `plan_repair` on."""
    rng, start = np.random.default_rng(seed), time.perf_counter()
    plan, seconds = hb.plan_repair(network, problem=problem), []
    while (step := plan.next_step).kind != "stop":
        seconds.append(time.perf_counter() - start)
        state = rng.choice(list(step.outcomes), p=list(step.outcomes.values()))
        start = time.perf_counter()
        plan = plan.after(str(state))
    return seconds


def public(subject: str, data: Path) -> Iterator[list[object]]:
    for name in networks_at_hand(data, {subject: mre_protocol.FILES[subject]}):
        bare = mre_protocol.read(data, name)
        priors, savings, scores, errors, steps, forecasts = hb.posteriors(bare), [], [], [], [], []
        for seed, variable in enumerate(PROBLEMS[name]):
            network = priced(bare, name, variable, seed)
            problem = {
                variable: network.states[variable][1] if name == "Win95" else _rarest(priors[variable])
            }
            good = {
                n.name: 1 - n.states.index(n.faults[0]) for n in network.nodes if n.repair_cost is not None
            }
            garage = Garage(network, {}, problem, N_SYSTEMS // 4, seed=10_000 + seed, good_states=good)
            steps += [each for run in range(5) for each in step_seconds(network, problem, run)]
            plan = hb.plan_repair(network, problem=problem)
            forecasts.append(timed(lambda plan=plan: plan.expected_cost)[1])
            costs, _ = garage.follow(plan)
            savings.append(1 - costs.mean() / garage.cost_of_replacing_the_likeliest())
            scores.append(standard_score(plan, costs))
            errors.append(plan.standard_error / plan.expected_cost)
        yield [
            name,
            f"{np.mean(savings):.0%} ({min(savings):.0%} to {max(savings):.0%})",
            f"{1000 * np.median(steps):.0f}, {1000 * max(steps):.0f}",
            f"{np.mean(forecasts):.1f}",
            f"{np.mean(errors):.1%}",
            _spread(scores),
        ]


def _rarest(chances: dict[str, float]) -> str:
    return min(chances, key=chances.__getitem__)


def _spread(scores: list[float]) -> str:
    return f"{np.mean(scores):+.2f}, {np.sqrt(np.mean(np.square(scores))):.2f}"


if __name__ == "__main__":
    STATED = "Stated less simulated, in standard errors: mean, RMS"
    BOUND = ["Networks", "Above the bound on the optimum", "At most", STATED]
    PUBLIC = ["Cheaper than the likeliest", "A step, ms: median, most", "The stated cost, s", "Its error"]
    run_parts(
        __doc__,
        {
            "optimum": (optimum, BOUND),
            "car": (car, BOUND),
            **{name.lower(): (partial(public, name), ["Network", *PUBLIC, STATED]) for name in PROBLEMS},
        },
    )
