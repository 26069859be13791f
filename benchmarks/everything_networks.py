"""The rows of `benchmarks.everything` for networks: files, queries, diagnosis, decisions and learning."""

import functools
import gzip
from pathlib import Path
from typing import Any

import numpy as np

import hornbeam as hb
from benchmarks import decisions, learning, monitoring
from benchmarks.data import network_file
from benchmarks.everything_rows import Inputs, Row, Sampled, given, made_once, plot_row, report_row
from benchmarks.explain_speed import PyAgrumSearch

SEED = 2718
_PEERS_CASES = 2
_PROPAGATION = "floor: a propagation in pyAgrum"


def agrum() -> Any:
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return pyagrum


class Queries(Inputs):
    """200 cases of Sachs, and 20 of Munin 2, with up to ten leaves observed."""

    @given
    def network(self) -> hb.Network:
        return hb.read_network(self.file("bif"))

    @made_once
    def file(self, form: str) -> Path:
        path = self.folder / f"network.{form}"
        if form == "bif":
            packed = network_file(self.data, "munin2.bif.gz" if self.is_large else "sachs.bif.gz")
            path.write_bytes(gzip.decompress(packed.read_bytes()))
        elif form == "xdsl":
            hb.write_network(self.network, path)
        else:
            agrum().saveBN(self.peer, str(path))
        return path

    @given
    def peer(self) -> Any:
        return PyAgrumSearch(self.network, []).model

    @given
    def observed(self) -> list[str]:
        inner = {parent for parents in self.network.parents.values() for parent in parents}
        leaves = [name for name in self.network if name not in inner]
        return np.random.default_rng(SEED).permutation(leaves)[:10].tolist()

    @given
    def truths(self) -> Any:
        return self.network.sample(20 if self.is_large else 200, random_state=SEED)

    @given
    def cases(self) -> Any:
        return self.truths.select(self.observed)

    @given
    def evidence(self) -> dict[str, str]:
        return self.cases.row(0, named=True)

    @given
    def cause(self) -> dict[str, str]:
        """The true state of a parent of an observed leaf."""
        name = self.network.parents[self.observed[0]][0]
        return {name: self.truths[name][0]}

    @given
    def peer_of_pgmpy(self) -> Any:
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        model, states = DiscreteBayesianNetwork(), self.network.states
        model.add_nodes_from(self.network.names)
        model.add_edges_from(learning.arcs_of(self.network))
        for node in self.network.nodes:
            table, sizes = node.table.reshape(-1, len(node.states)).T, node.table.shape[:-1]
            names = {name: list(states[name]) for name in (node.name, *node.parents)}
            model.add_cpds(TabularCPD(node.name, len(node.states), table, node.parents, sizes, names))
        return model

    @given
    def uai_evidence(self) -> Path:
        cases = (
            [len(row), *(n for v, s in row.items() for n in self._numbers(v, s))]
            for row in self.cases.iter_rows(named=True)
        )
        path = self.folder / "cases.evid"
        path.write_text("\n".join([str(len(self.cases)), *(" ".join(map(str, case)) for case in cases)]))
        return path

    def _numbers(self, name: str, state: str) -> tuple[int, int]:
        return self.network.names.index(name), self.network.states[name].index(state)

    def fresh(self) -> hb.Network:
        """The network without the plans that it keeps."""
        return hb.Network(self.network.nodes)

    def engine(self) -> Any:
        engine = agrum().LazyPropagation(self.peer)
        engine.setEvidence(self.evidence)
        return engine

    def propagate(self) -> Any:
        return learning.agrum_posteriors(self.engine(), self.network.names, [self.evidence])

    def propagate_cases(self) -> Any:
        return learning.agrum_posteriors(
            self.engine(), self.network.names, self.cases[:_PEERS_CASES].to_dicts()
        )

    def copy_peer(self) -> Any:
        return agrum().BayesNet(self.peer)

    def sample_with_peer(self) -> None:
        agrum().BNDatabaseGenerator(self.peer).drawSamples(200)


def _reading(form: str) -> Row:
    return Row(
        f"`read_network`, {form.upper()}",
        lambda s: hb.read_network(s.file(form)),
        "pyAgrum",
        lambda s: agrum().loadBN(str(s.file(form))),
    )


def _writing(form: str) -> Row:
    return Row(
        f"`write_network`, {form.upper()}",
        lambda s: hb.write_network(s.network, s.folder / f"ours.{form}"),
        "pyAgrum",
        lambda s: agrum().saveBN(s.peer, str(s.folder / f"theirs.{form}"), allowModificationWhenSaving=True),
    )


def _built(inputs: Queries) -> hb.Network:
    nodes = inputs.network.nodes
    return hb.Network([hb.Node(node.name, node.states, node.table, parents=node.parents) for node in nodes])


_EACH_CASE = Sampled(Queries.propagate_cases, lambda s: len(s.cases) / _PEERS_CASES)
_COPY = "floor: pyAgrum's copy"
QUERIES = [
    *map(_reading, ["bif", "xdsl", "net", "bifxml"]),
    *map(_writing, ["bif", "xdsl"]),
    Row(
        "`read_uai_evidence`",
        lambda s: hb.read_uai_evidence(s.uai_evidence, s.network),
        "floor: parsing its integers",
        lambda s: list(map(int, s.uai_evidence.read_text().split())),
    ),
    Row("`Network` of each `Node`", _built, "pyAgrum", lambda s: PyAgrumSearch(s.network, [])),
    Row(
        "`NoisyMax.to_table`, 4 and 16 parents",
        lambda s: hb.NoisyMax([[[0.9, 0.1], [0, 1]]] * (16 if s.is_large else 4)).to_table(),
        "floor: NumPy's outer products",
        lambda s: functools.reduce(np.multiply.outer, [np.ones(2)] * (17 if s.is_large else 5)),
    ),
    Row("`Network.from_pyagrum`", lambda s: hb.Network.from_pyagrum(s.peer), _COPY, Queries.copy_peer),
    Row("`Network.from_pgmpy`", lambda s: hb.Network.from_pgmpy(s.peer_of_pgmpy), _COPY, Queries.copy_peer),
    Row("`Network.do`", lambda s: s.network.do(s.cause), _COPY, Queries.copy_peer),
    Row(
        "`Network.sample`, 10,000 cases",
        lambda s: s.network.sample(10_000, random_state=0),
        "pyAgrum, sampled",
        Sampled(Queries.sample_with_peer, 50),
    ),
    Row("`posteriors`, first", lambda s: hb.posteriors(s.fresh(), s.evidence), "pyAgrum", Queries.propagate),
    Row("`posteriors`, later", lambda s: hb.posteriors(s.network, s.evidence), "pyAgrum", Queries.propagate),
    Row(
        "`posteriors_of_cases`",
        lambda s: hb.posteriors_of_cases(s.network, s.cases),
        "pyAgrum, sampled",
        _EACH_CASE,
    ),
    Row(
        "`most_probable`",
        lambda s: hb.most_probable(s.fresh(), s.evidence),
        _PROPAGATION,  # pyAgrum's own `mpe` fails on the large network.
        Queries.propagate,
    ),
    Row(
        "`bayes_factor`",
        lambda s: hb.bayes_factor(s.fresh(), s.evidence, explanation=s.cause),
        _PROPAGATION,
        Queries.propagate,
    ),
    Row(
        "`explain`, nothing marked",
        lambda s: hb.explain(s.fresh(), s.evidence),
        _PROPAGATION,
        Queries.propagate,
    ),
    Row(
        "`sensitivity`, slopes",
        lambda s: hb.sensitivity(s.fresh(), s.evidence, of=s.cause)[0],
        _PROPAGATION,
        Queries.propagate,
    ),
]


def machine(n_parts: int) -> hb.Network:
    """Parts in units of three, any of which may stop the machine. Each sensor shows two near parts."""
    rng, states = np.random.default_rng(SEED), ["bad", "good"]
    parts = [
        hb.Node(
            f"part{i}", states, [p, 1 - p], role="target", faults=["bad"], repair_cost=rng.uniform(10, 100)
        )
        for i, p in enumerate(rng.uniform(0.005, 0.05, n_parts))
    ]

    def caused(name: str, causes: list[hb.Node], leak: float, **marks: Any) -> hb.Node:
        effects = [[[p, 1 - p], [0, 1]] for p in rng.uniform(0.7, 1, len(causes))]
        table = hb.NoisyMax(effects, leak=[leak, 1 - leak]).to_table()
        return hb.Node(name, states, table, parents=causes, **marks)

    units = [caused(f"unit{i}", parts[i : i + 3], 0) for i in range(0, n_parts, 3)]
    sensors = [
        caused(
            f"sensor{i}",
            [parts[i], parts[i - rng.integers(1, 4)]],
            0.02,
            role="observation",
            cost=rng.uniform(1, 10),
        )
        for i in range(n_parts)
    ]
    return hb.Network([*parts, *units, *sensors, caused("machine", units, 0, role="observation")])


class Diagnosis(Queries):
    """Generated machines of 6 and 30 parts that have stopped, with half their sensors read."""

    @given
    def network(self) -> hb.Network:
        return machine(30 if self.is_large else 6)

    @given
    def observed(self) -> list[str]:
        return ["machine", *[name for name in self.network if name.startswith("sensor")][::2]]

    @given
    def truths(self) -> Any:
        return self.network.sample(5000, random_state=SEED).filter(machine="bad")[:200]

    @given
    def found(self) -> hb.Explanations:
        return self.explain()

    @given
    def explained_cases(self) -> hb.CaseResults:
        return hb.explain_cases(self.network, self.cases)

    @given
    def slopes(self) -> Any:
        return hb.sensitivity(self.network, self.evidence)

    @given
    def searcher(self) -> PyAgrumSearch:
        return PyAgrumSearch(self.network, list(self.network.targets))

    def explain(self, **options: Any) -> hb.Explanations:
        return hb.explain(self.network, self.evidence, **options)

    def search_with_peer(self) -> Any:
        return self.searcher.explain(self.evidence)

    def plan(self) -> hb.RepairPlan:
        return hb.plan_repair(self.network, problem={"machine": "bad"})


def _method(name: str) -> Row:
    return Row(
        f"`explain` by `{name}`",
        lambda s: s.explain(method=getattr(hb, name)()),
        _PROPAGATION,
        Queries.propagate,
    )


def _follow_up(name: str) -> Row:
    return Row(
        f"`explain`, then `Explanations.{name}`",
        lambda s: getattr(s.explain(), name)(),
        _PROPAGATION,
        Queries.propagate,
    )


def _second_step(inputs: Diagnosis) -> Any:
    plan = inputs.plan()
    return plan.after(next(iter(plan.next_step.outcomes))).next_step


_EACH = "floor: a propagation each, sampled"
DIAGNOSIS = [
    Row("`explain`", Diagnosis.explain, "the same beam on pyAgrum", Diagnosis.search_with_peer),
    *map(_method, ["HierarchicalBeam", "Beam", "Forward", "Tabu", "Exact"]),
    *map(_follow_up, ["best_likely", "diagnosis", "findings", "next_tests", "parts", "to_dict", "to_frame"]),
    Row("`explain_cases`, 200", lambda s: hb.explain_cases(s.network, s.cases), _EACH, _EACH_CASE),
    Row(
        "`CaseResults.to_dicts`, `to_frame`",
        lambda s: (s.explained_cases.to_dicts(), s.explained_cases.to_frame()),
        _EACH,
        _EACH_CASE,
    ),
    Row(
        "`validate`, 200 cases",
        lambda s: hb.validate(s.network, s.truths.select(*s.observed, *s.network.targets)),
        _EACH,
        _EACH_CASE,
    ),
    Row(
        "`sensitivity`, with limits",
        lambda s: repr(hb.sensitivity(s.network, s.evidence)),
        _PROPAGATION,
        Queries.propagate,
    ),
    Row("`plan_repair`, and a step by `RepairPlan.after`", _second_step, _PROPAGATION, Queries.propagate),
    Row("`RepairPlan.expected_cost`", lambda s: s.plan().expected_cost, _PROPAGATION, Queries.propagate),
    Row(
        "`examples.network`",
        lambda s: hb.examples.network("car" if s.is_large else "asia"),
        _COPY,
        Queries.copy_peer,
    ),
    plot_row("network", lambda s: hb.plot.network(s.found)),
    plot_row("probabilities", lambda s: hb.plot.probabilities(s.found)),
    plot_row("findings", lambda s: hb.plot.findings(s.found)),
    plot_row("tornado", lambda s: hb.plot.tornado(s.slopes)),
    report_row("explanations", lambda s: s.found),
    report_row("a plan", made_once(Diagnosis.plan)),
]


class Decisions(Inputs):
    """Random diagrams of 9 and 61 nodes; logs of 200 steps of two parts, and of 10,000 steps of six."""

    @given
    def diagram(self) -> hb.Network:
        return decisions.random_diagram(np.random.default_rng(SEED), *decisions.SIZES[-self.is_large])

    @given
    def peer(self) -> Any:
        return decisions.to_pyagrum(self.diagram)

    @given
    def copies(self) -> list[hb.Network]:
        """A network for each run, so that nothing is kept from the run before."""
        return [hb.Network([*self.diagram.nodes, *self.diagram.utilities]) for _ in range(100)]

    @given
    def parts(self) -> list[str]:
        return [f"part{i}" for i in range(6 if self.is_large else 2)]

    @given
    def log(self) -> Any:
        return monitoring.simulated_log(len(self.parts), 10_000 if self.is_large else 200)

    @given
    def unrolled(self) -> Any:
        return PyAgrumSearch(self.plant().unroll(40), []).model

    def plant(self) -> hb.DynamicNetwork:
        return monitoring.plant(len(self.parts))

    def solve_with_peer(self) -> float:
        agrum()
        return decisions.pyagrum_utility(self.peer, self.diagram.decisions)

    def smooth_with_peer(self) -> Any:
        """One propagation over the first 40 steps."""
        rows = enumerate(self.log[:40].drop("step").iter_rows(named=True))
        seen = {f"{name}[{step}]": cell for step, row in rows for name, cell in row.items() if cell}
        last = tuple(f"{part}[39]" for part in self.parts)
        return learning.agrum_posteriors(agrum().LazyPropagation(self.unrolled), last, [seen])


_WHOLE_LOG = Sampled(Decisions.smooth_with_peer, lambda s: len(s.log) / 40)
DECISIONS = [
    Row("`decide`", lambda s: hb.decide(s.copies.pop()), "pyAgrum", Decisions.solve_with_peer),
    Row(
        "`decide`, with its policies",
        lambda s: hb.decide(s.copies.pop()).policies,
        "pyAgrum",
        Decisions.solve_with_peer,
    ),
    Row("`decide`, printed", lambda s: repr(hb.decide(s.copies.pop())), "pyAgrum", Decisions.solve_with_peer),
    Row("`monitor`", lambda s: hb.monitor(s.plant(), s.log), "pyAgrum, sampled", _WHOLE_LOG),
    Row(
        "`monitor_batches`",
        lambda s: list(hb.monitor_batches(s.plant(), s.log)),
        "pyAgrum, sampled",
        _WHOLE_LOG,
    ),
    Row(
        "`explain_log`, 40 steps",
        lambda s: hb.explain_log(s.plant(), s.log[:40], targets=dict.fromkeys(s.parts, "failed")),
        _PROPAGATION,
        Decisions.smooth_with_peer,
    ),
    Row(
        "`DynamicNetwork.unroll`, 40 steps",
        lambda s: s.plant().unroll(40),
        _COPY,
        lambda s: agrum().BayesNet(s.unrolled),
    ),
]


class Learning(Inputs):
    """1,000 cases of Sachs, and 10,000 of Hailfinder."""

    @given
    def network(self) -> hb.Network:
        return hb.read_network(network_file(self.data, "hailfinder.bif" if self.is_large else "sachs.bif.gz"))

    @made_once
    def cases(self, blank: float) -> Any:
        return learning.sampled(self.network, 10_000 if self.is_large else 1000, SEED, blank)

    @given
    def arcs(self) -> learning.Arcs:
        return learning.arcs_of(self.network)

    @given
    def target(self) -> dict[str, str]:
        return {self.network.names[0]: self.network.nodes[0].states[0]}

    @given
    def peer(self) -> Any:
        return PyAgrumSearch(self.network, []).model

    def learn_for_target(self) -> hb.Network:
        return hb.learn_network(self.cases(0), targets=self.target)

    def search_with_peer(self) -> Any:
        return learning.agrum_arcs(self.cases(0), "BIC")

    def tan_with_peer(self) -> Any:
        from pyagrum.skbn import createBNClassifier

        cases, (name,) = self.cases(0).astype(str), self.target
        return createBNClassifier(learningMethod="TAN", prior="Smoothing").fit(
            cases.drop(columns=name), cases[name]
        )

    def score_with_peer(self) -> list[float]:
        case, scores = self.peer.completeInstantiation(), []
        for row in self.cases(0)[:100].to_dict("records"):
            case.fromdict(row)
            scores.append(self.peer.log2JointProbability(case))
        return scores


LEARNING = [
    Row(
        "`learn_network`, tables",
        lambda s: hb.learn_network(s.cases(0), arcs=s.arcs),
        "pyAgrum",
        lambda s: learning.agrum_tables(s.cases(0), s.arcs),
    ),
    Row(
        "`learn_network`, tables with 5% blank",
        lambda s: hb.learn_network(s.cases(0.05), arcs=s.arcs),
        "pyAgrum, sampled",
        Sampled(
            lambda s: learning.agrum_tables(s.cases(0.05)[:250], s.arcs), lambda s: len(s.cases(0)) / 250
        ),
    ),
    Row(
        "`learn_network`, arcs", lambda s: hb.learn_network(s.cases(0)), "pyAgrum", Learning.search_with_peer
    ),
    Row("`learn_network` for a target", Learning.learn_for_target, "pyAgrum's TAN", Learning.tan_with_peer),
    Row(
        "`arc_shares`, 5 runs",
        lambda s: hb.arc_shares(s.cases(0), n_runs=5),
        "pyAgrum, sampled",
        Sampled(Learning.search_with_peer, 5),
    ),
    Row(
        "`log_likelihood`",
        lambda s: hb.log_likelihood(s.network, s.cases(0)),
        "pyAgrum, sampled",
        Sampled(Learning.score_with_peer, lambda s: len(s.cases(0)) / 100),
    ),
    report_row("a learnt network, with learning", Learning.learn_for_target),
]

SUBJECTS = {Queries: QUERIES, Diagnosis: DIAGNOSIS, Decisions: DECISIONS, Learning: LEARNING}
