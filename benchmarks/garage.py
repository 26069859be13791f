"""Simulated systems with a problem, and the best plan for them by dynamic programming.

Nothing here uses Hornbeam's inference. Each variable of a system has one uniform number, which with its
parents' states decides its own. For variables of two states, that is the coupling which plans assume.
A repair moves the part's number to one that is good while the other parts are, so a faulty cause still acts.
"""

import hashlib

import numpy as np

import hornbeam as hb
from hornbeam.decisions.repairs.lookahead import MIN_CHANCE
from hornbeam.network.model import arrays_of


def random_network(seed, n_actions=None):
    """Parts, some with parents; noisy-ORs above a problem; noisy tests, inspections and free checks."""
    rng = np.random.default_rng(seed)
    n_actions = n_actions or int(rng.integers(5, 11))
    n_parts = int(rng.integers(3, min(n_actions, 7) + 1))
    n_inspected = rng.binomial(min(n_parts, n_actions - n_parts), 0.3)
    nodes, states = [], ["bad", "ok"]

    def some(names, most):
        return rng.choice(names, rng.integers(1, min(most, len(names)) + 1), replace=False).tolist()

    def add_effect(name, causes, weakest, leak, **marks):
        effects = [[[strength, 1 - strength], [0, 1]] for strength in rng.uniform(weakest, 1, len(causes))]
        table = hb.NoisyMax(effects, leak=[leak, 1 - leak])
        nodes.append(hb.Node(name, states, table, parents=causes, **marks))

    def check_cost():
        return 0.0 if rng.random() < 0.1 else float(rng.integers(1, 20))

    parts = [f"part{number}" for number in range(n_parts)]
    for number, name in enumerate(parts):
        marks = {"faults": ["bad"], "repair_cost": float(rng.integers(10, 100))}
        marks["cost"] = check_cost() if number < n_inspected else None
        prior = rng.uniform(0.01, 0.25)
        if number and rng.random() < 0.15:
            add_effect(name, some(parts[:number], 1), 0.2, prior, **marks)
        else:
            nodes.append(hb.Node(name, states, [prior, 1 - prior], **marks))
    inner = some(parts, 3)
    add_effect("unit", inner, 0.7, 0.0)
    causes = ["unit", *(name for name in parts if name not in inner)]
    add_effect("problem", causes, 0.6, rng.choice([0, 0.01]))
    for number in range(n_actions - n_parts - n_inspected):
        add_effect(f"test{number}", some([*parts, "unit"], 3), 0.6, rng.uniform(0, 0.1), cost=check_cost())
    return hb.Network(nodes)


class Garage:
    """Many systems that show some evidence. A set of them is an integer with a bit for each."""

    def __init__(self, network, evidence, problem, n_systems, seed=0, good_states=None):
        self.network, ((self.problem, self.bad_state),) = network, problem.items()
        self.parts = [node.name for node in network.nodes if node.repair_cost is not None]
        self.checks = [
            node.name for node in network.nodes if node.cost is not None and node.name != self.problem
        ]
        self._good = good_states or {name: network[name].states.index("ok") for name in self.parts}
        self._ends = {
            node.name: (node.table.to_table() if isinstance(node.table, hb.NoisyMax) else node.table).cumsum(
                -1
            )
            for node in network.nodes
        }
        rng, seen = np.random.default_rng(seed), evidence | problem
        self._noise = self._showing(seen, n_systems, lambda: rng.random((len(network), 20_000)))
        self._healthy = self._run(self._noise, self.parts)
        self._sets = {}
        self.n_systems, self.everything = n_systems, (1 << n_systems) - 1

    def _showing(self, seen, n_systems, draw_noise):
        kept = np.empty((len(self.network), 0))
        while kept.shape[1] < n_systems:
            noise = draw_noise()
            states = self._run(noise, ())
            shown = [states[name] == self.network[name].states.index(state) for name, state in seen.items()]
            kept = np.hstack([kept, noise[:, np.all(shown, axis=0)]])
        return kept[:, :n_systems]

    def _run(self, noise, repaired, healthy=None):
        states = {}
        for variable in arrays_of(self.network).order:
            node = self.network.nodes[variable]
            ends = self._ends[node.name][tuple(states[parent] for parent in node.parents)]
            number = noise[variable]
            if node.name in repaired and healthy is not None:
                own = self._ends[node.name][tuple(healthy[parent] for parent in node.parents)]
                number = _moved_into(self._good[node.name], own, number)
            states[node.name] = (number[:, None] >= ends[..., :-1]).sum(axis=-1)
            if node.name in repaired and healthy is None:
                states[node.name][:] = self._good[node.name]
        return states

    def sets(self, repaired):
        """`{variable: {state: the systems that have it}}` once some parts are repaired."""
        if repaired not in self._sets:
            states = self._run(self._noise, repaired, self._healthy)
            self._sets[repaired] = {
                name: {
                    state: _as_set(states[name] == index)
                    for index, state in enumerate(self.network[name].states)
                }
                for name in (*self.parts, *self.checks, self.problem)
            }
        return self._sets[repaired]

    def repair_cost(self, part):
        return self.network[part].repair_cost + (self.network[self.problem].cost or 0)

    def follow(self, plan):
        """Each system's cost under a plan, and whether its problem stays."""
        costs, stays = np.zeros(self.n_systems), np.zeros(self.n_systems, bool)
        waiting = [(plan, self.everything, frozenset())]
        while waiting:
            plan, systems, repaired = waiting.pop()
            step = plan.next_step
            if step.kind == "stop":
                stays |= self._as_mask(systems & self.sets(repaired)[self.problem][self.bad_state])
                continue
            if step.kind == "repair":
                cost, seen, repaired = (
                    self.repair_cost(step.variable),
                    self.problem,
                    repaired | {step.variable},
                )
            else:
                cost, seen = self.network[step.variable].cost, step.variable
            costs += cost * self._as_mask(systems)
            for state, having in self.sets(repaired)[seen].items():
                if systems & having:
                    waiting.append((plan.after(state), systems & having, repaired))
        return costs, stays

    def cost_of_replacing_the_likeliest(self):
        """The mean cost of replacing the likeliest faulty part, given the failures, until none helps."""
        systems, repaired, total = self.everything, frozenset(), 0.0
        while systems & ~self.sets(frozenset(self.parts))[self.problem][self.bad_state]:
            sets = self.sets(repaired)
            good = {
                part: systems & sets[part][self.network[part].states[self._good[part]]] for part in self.parts
            }
            part = min(good, key=lambda part: good[part].bit_count())
            total, repaired = total + self.repair_cost(part) * systems.bit_count(), repaired | {part}
            systems &= self.sets(repaired)[self.problem][self.bad_state]
        return total / self.n_systems

    def hopeless(self):
        """Whether each system has its problem with every part repaired."""
        return self._as_mask(self.sets(frozenset(self.parts))[self.problem][self.bad_state])

    def least_cost(self):
        """The least mean cost for these systems of any plan, which may repeat checks, and stop as ours does.

        This is dynamic programming over the systems that fit what is known, with branch and bound.
        """
        curable = self.everything & ~self.sets(frozenset(self.parts))[self.problem][self.bad_state]
        known, floors = {}, {}

        def floor(systems, repaired):
            """The cost if each system's cheapest cure were known, less that of the few that may be left."""
            if repaired not in floors:
                floors[repaired] = self._cheapest_cures(repaired)
            spared = MIN_CHANCE * systems.bit_count() * floors[repaired][-1][0]
            return sum(cost * (systems & cured).bit_count() for cost, cured in floors[repaired]) - spared

        def options(systems, repaired):
            for part in self.parts:
                if part not in repaired:
                    later = repaired | {part}
                    yield (
                        self.repair_cost(part),
                        [systems & self.sets(later)[self.problem][self.bad_state]],
                        later,
                    )
            for check in self.checks:
                split = [systems & having for having in self.sets(repaired)[check].values()]
                if systems not in split:
                    yield self.network[check].cost, split, repaired

        def entry(systems, repaired):
            """A lower bound, and whether it is the least cost. Whole sets as keys would fill the memory."""
            key = hashlib.sha256(systems.to_bytes(-(-self._noise.shape[1] // 8), "little")).digest(), repaired
            if key not in known:
                is_over = (systems & curable).bit_count() <= MIN_CHANCE * systems.bit_count()
                known[key] = [0 if is_over else floor(systems, repaired), is_over]
            return known[key]

        def least(systems, repaired, limit):
            """The least total cost if that is below the limit, and else a lower bound that is not."""
            bound, is_least = so_far = entry(systems, repaired)
            if bound >= limit or is_least:
                return bound
            candidates, best = [], np.inf
            for cost, split, later in options(systems, repaired):
                bounds = [entry(each, later)[0] for each in split]
                candidates.append((cost * systems.bit_count() + sum(bounds), bounds, split, later))
                if cost == 0 and later == repaired:  # A free check can do no harm.
                    candidates = candidates[-1:]
                    break
            for total, bounds, split, later in sorted(candidates, key=lambda candidate: candidate[0]):
                for low, each in zip(bounds, split, strict=True):
                    if total < min(best, limit):
                        total += least(each, later, min(best, limit) - (total - low)) - low
                best = min(best, total)
            so_far[:] = best, best < limit
            return best

        return least(self.everything, frozenset(), np.inf) / self.n_systems

    def _cheapest_cures(self, repaired):
        """Costs of further repairs, each with the systems for which it is the least that is enough."""
        subsets = [frozenset()]
        for part in self.parts:
            subsets += [] if part in repaired else [each | {part} for each in subsets]
        cures, left = [], self.everything
        for subset in sorted(subsets, key=lambda each: sum(map(self.repair_cost, each))):
            if cured := left & ~self.sets(repaired | subset)[self.problem][self.bad_state]:
                cures.append((sum(map(self.repair_cost, subset)), cured))
                left &= ~cured
        return cures

    def _as_mask(self, systems):
        packed = np.frombuffer(systems.to_bytes(-(-self.n_systems // 8), "little"), np.uint8)
        return np.unpackbits(packed, count=self.n_systems, bitorder="little").astype(bool)


def _moved_into(state, ends, numbers):
    """Uniform numbers that give a variable of two states this one. Those that gave the other are rescaled."""
    cut = np.clip(ends[..., 0], 1e-12, 1 - 1e-12)
    if state == 0:
        return np.where(numbers < cut, numbers, cut * (1 - (1 - numbers) / (1 - cut)))
    return np.where(numbers >= cut, numbers, cut + (1 - cut) * numbers / cut)


def _as_set(mask):
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
