"""`hornbeam demo`."""

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import say, show, show_json
from hornbeam.document import document_of


def demo(
    *,
    seed: options.Seed = options.DEFAULT_SEED,
    jobs: options.Jobs = options.ALL_CORES,
    as_json: options.Json = False,
) -> None:
    """Explain why a car will not start, then fit and test a forest. Nothing is downloaded."""
    if not as_json:
        say("1. Explain", heading=True)
        say("A car will not start, though its lights are bright. What is wrong, and what should I check?")
        say()
    diagnosis = hb.explain(hb.examples.network("car"), {"engine": "dead", "lights": "bright"}).diagnosis()
    if not as_json:
        show(document_of(diagnosis))
        say()
        say("2. Predict", heading=True)
        say("How far will diabetes advance in a year? Ten measurements of 442 patients (Efron et al. 2004).")
        say()

    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(scaled=False, return_X_y=True)
    held_out = hb.XBARTRegressor(n_jobs=jobs, random_state=seed).fit(X, y).held_out_
    if as_json:
        show_json({"explain": diagnosis.to_dict(), "held_out": held_out and held_out.to_dict()})
        return
    show(document_of(held_out))
    say()
    say("Now try a file of your own: hornbeam --help")
