"""List every public name, signature, flag and JSON field, a line each.

public_surface.txt is the record of what has been released. At a release, `python -m tests.public_surface`
adds the new lines to it. No line is ever taken out: one that is gone needs an upgrade step in CHANGELOG.md.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import tempfile
import warnings
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import polars as pl
import typer

import hornbeam as hb
from hornbeam.cli.app import app_for
from hornbeam.cli.process import run
from hornbeam.serve.questions import Questions
from tests.cli.conftest import homes

RECORD = Path(__file__).with_suffix(".txt")

LOG = pl.DataFrame({"step": range(5), "flow": ["full", "full", "low", "low", "low"]})
SMALL = "--trees 5 --draws 8 --burn 4 --exclude code"
JSON_RUNS = [
    "explain circuit.xdsl -e Output=current",
    "explain asia.bif --cases cases.csv --id patient",
    "explain asia.bif --cases cases.csv --id patient -o out.csv",
    "posteriors asia.bif -e dysp=yes",
    "posteriors asia.bif -e dysp=yes --most-probable",
    "posteriors asia.bif --cases known.csv --id patient -t lung",
    "posteriors asia.bif --cases known.csv --id patient -o out.csv",
    "explain car.xdsl -e engine=dead -e lights=bright --replace tank",
    "explain car.xdsl -e engine=dead -e tank=empty",
    "explain plant.xdsl --log log.csv",
    "plan car.xdsl --problem engine=dead -e lights=bright --then normal",
    "decide well.xdsl",
    "sensitivity car.xdsl -e engine=dead --top 2",
    "monitor plant.xdsl log.csv",
    "monitor plant.xdsl log.csv -o out.csv",
    "sample circuit.xdsl --rows 2",
    "sample circuit.xdsl --rows 50 -o sampled.csv",
    "validate circuit.xdsl sampled.csv",
    "convert asia.bif asia.xdsl",
    "learn sampled.csv -t A=defective -o learnt.xdsl",
    f"fit homes.csv -t price -o price.hbm {SMALL}",
    f"fit homes.csv -t sold -o sold.hbm {SMALL}",
    f"fit homes.csv -t price --event sold -o life.hbm {SMALL}",
    f"fit ends.csv -t price --event status=worn --entry since --group site -o causes.hbm {SMALL}",
    f"fit ends.csv -t rare=True --exclude status {SMALL}",
    f"fit ends.csv -t price --order site --exclude status {SMALL}",
    "effect trial.csv --treatment treated --outcome score -o effect.hbm",
    "effect trial.csv --treatment place --outcome score --control sea",
    "effect trial.csv --treatment area --outcome score",
    "effect ends.csv --treatment since --outcome price --event sold --exclude code --exclude status",
    "predict causes.hbm ends.csv --time 300 --interval 0.9",
    "predict effect.hbm trial.csv --interval 0.9",
    "predict life.hbm homes.csv --time 300 --interval 0.9",
    "predict price.hbm homes.csv --interval 0.9 --quantile 0.5 --above 1 --reasons 1",
    "predict sold.hbm homes.csv --interval 0.9",
    "predict sold.hbm homes.csv -o out.csv",
    "why homes.csv --outcome sold=yes --exclude code",
    "why homes.csv --outcome price>350 --exclude code",
    "info asia.bif",
    "info plant.xdsl",
    "info well.xdsl",
    "info causes.hbm",
    "info effect.hbm",
    "info homes.csv",
    "info price.hbm",
    "demo",
]
KEYED_BY_USERS_NAMES = {
    "assignment",
    "evidence",
    "implied",
    "outcomes",
    "posteriors",
    "identifiers",
    "standard_errors",
    "errors",
    *("confirmed", "remains", "probabilities", "temporal_types", "then", "of", "given"),
    *("expected_utilities", "learnt_before", "value_of_information"),
}

RESULTS = (hb.Explanation, hb.Explanations, hb.CaseResults, hb.FailedCase, hb.Rule, hb.Rules)
NEVER_CONSTRUCTED = (hb.RepairPlan, *RESULTS, hb.HornbeamError, hb.HornbeamWarning)


def surface():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {*functions_and_classes(), *results(), *flags(), *json_fields(), *served_fields()}


def functions_and_classes():
    for module in hb, hb.examples, hb.plot:
        for name in module.__all__:
            yield from signature_lines(f"{module.__name__}.{name}", getattr(module, name))


def signature_lines(name, thing):
    yield name
    if not callable(thing) or thing in NEVER_CONSTRUCTED:
        return
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else f"argument {position + 1}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({place}: {parameter.name}{default})"


def trial():
    """The treatment helps only by the sea, so that there is a subgroup to report."""
    table = homes().with_columns(treated=pl.int_range(pl.len()) % 2 == 0)
    gain = 40 * (pl.col("treated") & (pl.col("place") == "sea"))
    return table.select("area", "place", "treated", score=pl.col("price") + gain)


def well():
    oil, drill = (
        hb.Node("oil", ["dry", "wet"], [0.6, 0.4]),
        hb.Decision("drill", ["yes", "no"], knows=["echo"]),
    )
    echo = hb.Node("echo", ["weak", "strong"], [[0.8, 0.2], [0.3, 0.7]], parents=[oil])
    return hb.Network([oil, echo, drill, hb.Utility("profit", [[-70, 90], [0, 0]], parents=[drill, oil])])


def plant():
    pump = hb.Node("pump", ["failed", "ok"], [0.01, 0.99], role="target", faults=["failed"])
    flow = hb.Node("flow", ["low", "full"], [[0.9, 0.1], [0.05, 0.95]], parents=[pump])
    return hb.DynamicNetwork(
        [pump, flow], [hb.Transition("pump", [[1, 0], [0.01, 0.99]], parents=["pump[t-1]"])]
    )


def results_of_decisions():
    car, dead = hb.examples.network("car"), {"engine": "dead"}
    plan, strategy = hb.plan_repair(car, problem=dead), hb.decide(well())
    moved, log = hb.sensitivity(car, dead, k=2), hb.explain_log(plant(), LOG)
    return [
        *(plan, plan.next_step, moved, moved[0], plant(), plant().transitions[0], log.onsets[0]),
        *(strategy, strategy.policies["drill"], strategy.policies["drill"].situations[0]),
        *(well()["drill"], *well().utilities),
    ]


def results():
    network, table = hb.examples.network("circuit"), homes().drop("code")
    found = hb.explain(network, {"Output": "current"})
    cases = hb.explain_cases(network, [{"Output": "current"}, {"Output": "mistyped"}])
    learnt = hb.learn_network(network.sample(300, random_state=0), n_bootstrap=1)
    rules, X = hb.why(table, "sold", equals="yes", random_state=0), table.select("area", "place")
    small = {"n_trees": 5, "n_draws": 8, "n_burn": 4, "random_state": 0}
    models = [kind(**small).fit(X, table["price"]) for kind in (hb.XBARTRegressor, hb.BARTRegressor)]
    models += [kind(**small).fit(X, table["sold"]) for kind in (hb.XBARTClassifier, hb.BARTClassifier)]
    model, study = models[0], trial()
    survival = hb.SurvivalForest(**small).fit(X, table["price"], event=table["sold"] == "yes")
    causal = hb.CausalForest(random_state=0).fit(X, study["score"], treatment=study["treated"])
    subgroups = hb.who_benefits(causal, X)
    for instance in [
        *(network, network["A"], network["Output"].table, cases, cases[1]),
        *(found, found.best, found.statistics, found.parts()[0], found.findings()[0], found.next_tests()[0]),
        *(
            found.suspects[0],
            found.diagnosis(),
            hb.posteriors(network),
            hb.most_probable(network),
            hb.validate(network, network.sample(50, random_state=0)),
        ),
        *(learnt, learnt.held_out_, learnt.arcs_[0]),
        *results_of_decisions(),
        *(rules, rules[0], rules.otherwise, model.summary()),
        *models,
        *(model.held_out_, survival, causal, causal.average_effect(), subgroups, subgroups[0]),
        *(
            model.importance(),
            model.partial_dependence("area"),
            model.shap_values(X[:1]),
            model.reasons(X[:1], k=1),
        ),
    ]:
        yield from attribute_lines(instance)
    yield from (f"trees_to_frame() column {column}" for column in model.trees_to_frame().columns)


def attribute_lines(instance):
    kind = type(instance)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("hornbeam")]
    names = {name for base in ours for name in vars(base)} | set(getattr(instance, "__dict__", ()))
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for name in names:
        if not name.startswith("_") and not (name.startswith("set_") and name.endswith("_request")):
            member, label = inspect.getattr_static(instance, name), f"{kind.__name__}.{name}"
            is_method = inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)
            yield from signature_lines(label, getattr(instance, name)) if is_method else [label]
    if hasattr(instance, "to_frame"):
        yield from (f"{kind.__name__}.to_frame() column {column}" for column in instance.to_frame().columns)


def flags():
    for name, command in typer.main.get_command(app_for()).commands.items():
        for position, parameter in enumerate(command.params):
            if parameter.param_type_name == "argument":
                yield f"hornbeam {name} argument {position + 1}: {parameter.metavar}"
                continue
            default = (
                "" if parameter.default is None or parameter.required else f" (default {parameter.default})"
            )
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                yield f"hornbeam {name} {flag}{default}"
        for hint in get_type_hints(inspect.unwrap(command.callback)).values():
            if get_origin(hint) is Literal:
                yield from (f"hornbeam {name} choice {choice}" for choice in get_args(hint))


def json_fields():
    hb.write_network(hb.examples.network("asia"), "asia.bif")
    hb.write_network(hb.examples.network("circuit"), "circuit.xdsl")
    for name, network in {"car": hb.examples.network("car"), "well": well(), "plant": plant()}.items():
        hb.write_network(network, f"{name}.xdsl")
    LOG.write_csv("log.csv")
    homes().write_csv("homes.csv")
    row = pl.int_range(pl.len())
    status = (row % 3).replace_strict({0: "running", 1: "worn", 2: "broken"})
    homes().with_columns(status=status, since=row % 2, site=row // 10, rare=row % 20 == 0).write_csv(
        "ends.csv"
    )
    Path("known.csv").write_text("patient,dysp\nA,yes\n")
    trial().write_csv("trial.csv")
    Path("cases.csv").write_text("patient,dysp\nA,yes\nB,mistyped\n")
    for line in JSON_RUNS:
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
            assert run([*line.split(), "--json"]) == 0, line
        yield from (f"hornbeam {line.split()[0]} --json {path}" for path in paths(json.loads(out.getvalue())))


def served_fields():
    """The server's other answers are those of the commands."""
    gauge = hb.Network([hb.Node("volts", ["below 12", "12 or more"], [0.1, 0.9]), *plant().unroll(1).nodes])
    described = Questions(gauge, "gauge.xdsl", None, 1024).describe()
    yield from (f"hornbeam serve api/network {path}" for path in paths(json.loads(json.dumps(described))))


def paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from paths(item, prefix + "[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            if key == "variables" and isinstance(item, dict):  # by name, where `info` has a list
                continue
            if key == "answer" and "assignment" not in (item or ()):  # by name, in `sensitivity`
                continue
            # The estimator's parameters are recorded with its class, and its traces depend on the sampler.
            if key not in {*KEYED_BY_USERS_NAMES, "parameters", "rhat", "ess", "explain"}:
                yield from paths(item, f"{prefix}.{key}")


def recorded(record=RECORD):
    return set(record.read_text("utf-8").splitlines())


def add_to_record(lines, record=RECORD):
    record.write_text("".join(f"{line}\n" for line in sorted(recorded(record) | lines)), "utf-8")


if __name__ == "__main__":
    add_to_record(surface())
