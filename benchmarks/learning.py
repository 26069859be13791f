"""`learn_network` beside pyAgrum and pgmpy, on samples of known networks and on real tables. One thread."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hornbeam as hb
from benchmarks import diagnosis
from benchmarks.common import run_parts
from benchmarks.data import network_file
from benchmarks.datasets import Fold, list_datasets, read_folds

NETWORKS = {"Alarm": "alarm.bif", "Hepar": "hepar2.bif", "Insurance": "insurance.bif"}
N_ROWS, N_TESTED = 5000, 20_000
N_HELD_OUT = 1500  # rows of a real table
MAX_COLUMNS = 200  # This leaves out pd_speech, whose 751 columns are too slow for pyAgrum's TAN.
Arcs = list[tuple[str, str]]
Rows = Iterator[list[str]]


def cpu_timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    gc.collect()
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def sampled(network: hb.Network, n_rows: int, seed: int, blank: float = 0.0) -> pd.DataFrame:
    """Ordered categories, so that every method keeps the states that few rows have, or none."""
    frame = network.sample(n_rows, random_state=seed).to_pandas()
    frame = frame.astype(
        {name: pd.CategoricalDtype(states, ordered=True) for name, states in network.states.items()}
    )
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < blank)


def arcs_of(network: hb.Network) -> Arcs:
    return [(parent, child) for child, parents in network.parents.items() for parent in parents]


def held_out(learnt: hb.Network, tested: pd.DataFrame) -> float:
    return float(hb.log_likelihood(learnt, tested).mean())


def tested_rows(network: hb.Network, fitted: pd.DataFrame) -> pd.DataFrame:
    """Without those that have a state which the fitted rows lack."""
    tested = sampled(network, N_TESTED, 99)
    return tested[tested.isin({name: list(fitted[name].dropna().unique()) for name in fitted}).all(axis=1)]


def agrum_learner(frame: pd.DataFrame) -> Any:
    import pyagrum

    learner = pyagrum.BNLearner(frame.astype(object).fillna("?"), ["?"], False)
    learner.setNumberOfThreads(1)
    return learner


def agrum_tables(frame: pd.DataFrame, arcs: Arcs) -> hb.Network:
    import pyagrum

    learner, graph = agrum_learner(frame), pyagrum.DAG()
    graph.addNodes(frame.shape[1])
    for arc in arcs:
        graph.addArc(*map(learner.idFromName, arc))
    learner.useSmoothingPrior(1)
    if frame.isna().any(axis=None):
        learner.useEM(1e-4)
    return hb.Network.from_pyagrum(learner.learnParameters(graph))


def agrum_arcs(frame: pd.DataFrame, score: str) -> Arcs:
    learner = agrum_learner(frame)
    learner.useLocalSearchWithTabuList()
    getattr(learner, f"useScore{score}")()
    return [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]


def pgmpy_arcs(frame: pd.DataFrame) -> Arcs:
    from pgmpy.estimators import HillClimbSearch

    return list(HillClimbSearch(frame).estimate("bic-d", show_progress=False).edges())


def bic(frame: pd.DataFrame, arcs: Arcs) -> float:
    from pgmpy.estimators import BIC

    score = BIC(frame)
    return sum(score.local_score(name, [parent for parent, child in arcs if child == name]) for name in frame)


def read_networks(data: Path) -> dict[str, hb.Network]:
    return {name: hb.read_network(network_file(data, file)) for name, file in NETWORKS.items()}


def em(data: Path) -> Rows:
    """Hepar is left out, since the peer takes a quarter of an hour or more on it."""
    networks = read_networks(data)
    del networks["Hepar"]
    for name, network in networks.items():
        frame, arcs = sampled(network, N_ROWS, 0, blank=0.2), arcs_of(network)
        (own, seconds), (peer, peers) = (
            cpu_timed(each, frame, arcs) for each in (hb.learn_network, agrum_tables)
        )
        logs = [f"{held_out(each, tested_rows(network, frame)):.4f}" for each in (own, peer, network)]
        yield [name, f"{seconds:.2f}", f"{peers:.0f}", f"{peers / seconds:.0f}", *logs]


def arcs(data: Path) -> Rows:
    """Hornbeam's time includes its tables. The peers' arcs get theirs from pyAgrum, untimed."""
    peers: dict[str, Callable[[pd.DataFrame], Arcs]] = {
        "pyAgrum, BIC": lambda frame: agrum_arcs(frame, "BIC"),
        "pyAgrum, BDeu": lambda frame: agrum_arcs(frame, "BDeu"),
        "pgmpy": pgmpy_arcs,
    }
    for name, network in read_networks(data).items():
        frame = sampled(network, N_ROWS, 0)
        for method, search in {"Hornbeam": hb.learn_network, **peers}.items():
            found, seconds = cpu_timed(search, frame)
            learnt = found if method == "Hornbeam" else agrum_tables(frame, found)
            figures = (
                f"{bic(frame, arcs_of(learnt)):,.0f}",
                f"{held_out(learnt, tested_rows(network, frame)):.4f}",
            )
            yield [name, method, str(len(arcs_of(learnt))), *figures, f"{seconds:.2f}"]


def diagnoses(data: Path) -> Rows:
    network = read_networks(data)["Alarm"]
    faults = diagnosis.faults_of(network, "Alarm")
    cases = list(islice(diagnosis.cases(network, faults, 1), 2000))
    for name, used in {
        "The true network": network,
        "Learnt from complete rows": hb.learn_network(sampled(network, N_ROWS, 0)),
        "With a fifth of the cells blank": hb.learn_network(sampled(network, N_ROWS, 0, blank=0.2)),
    }.items():
        answers = [(hb.explain(used, case.evidence, targets=faults), case) for case in cases]
        shares = [(diagnosis.is_right(*each, faults), diagnosis.first_is_right(*each)) for each in answers]
        yield [name, *(f"{share:.1%}" for share in np.mean(shares, axis=0))]


def growth(data: Path) -> Rows:
    alarm = read_networks(data)["Alarm"]
    for n_rows, copies in (N_ROWS, 1), (10 * N_ROWS, 1), (100 * N_ROWS, 1), (N_ROWS, 10):
        network = hb.Network(
            replace(node, name=f"{node.name}{copy}", parents=[f"{each}{copy}" for each in node.parents])
            for copy in range(copies)
            for node in alarm.nodes
        )
        cells = []
        for given in (
            (sampled(network, n_rows, 0, blank=0.2), arcs_of(network)),
            (sampled(network, n_rows, 0),),
        ):
            seconds = cpu_timed(hb.learn_network, *given)[1]
            tracemalloc.start()
            hb.learn_network(*given)
            cells.append(f"{seconds:.2f}; {tracemalloc.get_traced_memory()[1] / 2**20:.0f}")
            tracemalloc.stop()
        yield [f"{n_rows:,}", str(len(network)), *cells]


def learnt_for_target(fold: Fold) -> np.ndarray:
    network = hb.learn_network(fold.X.assign(target=fold.y), targets={"target": 1})
    evidence = fold.X_test[[name for name in network if name != "target"]]
    return hb.posteriors_of_cases(network, evidence, targets="target")["target=1"].to_numpy()


def agrum_tan(fold: Fold) -> np.ndarray:
    """Tree-augmented naive Bayes on quintiles, with Laplace smoothing. A blank is a state of its own."""
    import pyagrum
    from pyagrum.skbn import createBNClassifier

    pyagrum.setNumberOfThreads(1)
    X, n_fitted = pd.concat([fold.X, fold.X_test], ignore_index=True), len(fold.X)
    for name in X.select_dtypes("number"):
        if X[name].nunique() > 8:
            X[name] = pd.qcut(X[name], 5, duplicates="drop", labels=False)
    X = X.apply(lambda column: "s" + pd.Series(pd.factorize(column)[0] + 1).astype(str))
    X = X.loc[:, X[:n_fitted].nunique() > 1]
    model = createBNClassifier(learningMethod="TAN", prior="Smoothing")
    model.fit(X[:n_fitted], pd.Series(np.where(fold.y, "yes", "no"), name="target"))
    network = hb.Network.from_pyagrum(model.bn_)  # Its own predictions take far longer.
    evidence = X[n_fitted:].where(X[n_fitted:].isin({name: network.states[name] for name in X}))
    return hb.posteriors_of_cases(network, evidence, targets="target")["target=yes"].to_numpy()


def logistic_regression(fold: Fold) -> np.ndarray:
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, n_fitted = pd.get_dummies(pd.concat([fold.X, fold.X_test])).astype(float).to_numpy(), len(fold.X)
    model = make_pipeline(
        SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression(max_iter=500)
    )
    return model.fit(X[:n_fitted], fold.y).predict_proba(X[n_fitted:])[:, 1]


def two_class_tables(data: Path, use: str) -> Iterator[tuple[str, list[Fold]]]:
    for name, dataset in list_datasets(data).items():
        if dataset.use == use and dataset.task == "classes":
            folds = list(read_folds(data, dataset, N_HELD_OUT))
            if folds[0].y.max() == 1 and folds[0].X.shape[1] <= MAX_COLUMNS:
                yield name, folds


def loss_and_auc(method: Callable[[Fold], np.ndarray], folds: list[Fold]) -> list[float]:
    from sklearn.metrics import log_loss, roc_auc_score

    truth, stated = np.concatenate([fold.y_test for fold in folds]), np.concatenate(list(map(method, folds)))
    return [log_loss(truth, stated), roc_auc_score(truth, stated)]


def for_a_target(data: Path, use: str) -> Rows:
    """The held-out log loss and AUC of the target's posterior, on the tables that have two classes."""
    figures = []
    for name, folds in two_class_tables(data, use):
        methods = learnt_for_target, agrum_tan, logistic_regression
        figures.append(np.transpose([loss_and_auc(method, folds) for method in methods]).ravel())
        yield [name, *(f"{figure:.3f}" for figure in figures[-1])]
    yield ["Mean", *(f"{figure:.3f}" for figure in np.mean(figures, axis=0))]


def agrum_posteriors(engine: Any, names: tuple[str, ...], cases: list[dict[str, str]]) -> np.ndarray:
    rows = []
    for case in cases:
        engine.setEvidence(case)
        engine.makeInference()
        rows.append(np.concatenate([engine.posterior(name).toarray() for name in names]))
    return np.array(rows)


TARGET_HEADER = [
    "Table",
    "Log loss",
    "TAN's",
    "Logistic regression's",
    "AUC",
    "TAN's",
    "Logistic regression's",
]
PARTS = {
    "em": (
        em,
        ["Network", "CPU s", "pyAgrum's", "Times faster", "Held out", "pyAgrum's", "The true network's"],
    ),
    "arcs": (arcs, ["Network", "Method", "Arcs", "BIC", "Held out", "CPU s"]),
    "diagnosis": (diagnoses, ["Alarm", "Default answer", "First suspect"]),
    "target": (partial(for_a_target, use="tune"), TARGET_HEADER),
    "target-confirm": (partial(for_a_target, use="confirm"), TARGET_HEADER),
    "growth": (growth, ["Rows", "Variables", "EM: s; MiB", "Arcs: s; MiB"]),
}


if __name__ == "__main__":
    hb.learn_network(sampled(hb.examples.network("asia"), 100, 0, blank=0.2))  # which compiles
    run_parts(__doc__, PARTS)
