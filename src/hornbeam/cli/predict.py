"""`hornbeam predict`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hornbeam as hb
from hornbeam.cli import options
from hornbeam.cli.output import rows_kept_whole, say, show_json, show_json_list
from hornbeam.display import counted
from hornbeam.errors import InputError
from hornbeam.progress import progress
from hornbeam.table.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl


@options.reads_tables
def predict(
    model_file: Annotated[str, Argument(metavar="MODEL", help="A file that `hornbeam fit` saved.")],
    table_file: options.TableFile,
    *,
    output: options.Output = None,
    interval: Annotated[
        float | None, Option(metavar="P", help="Add intervals of this level, such as 0.9.")
    ] = None,
    quantiles: Annotated[
        list[float] | None, Option("--quantile", metavar="P", help="Add this quantile. Repeatable.")
    ] = None,
    above: Annotated[
        float | None, Option(metavar="NUMBER", help="Add the probability of exceeding this.")
    ] = None,
    of_mean: Annotated[
        bool, Option("--of-mean", help="Make those three describe the expected value, not a new outcome.")
    ] = False,
    reasons: Annotated[int | None, Option(min=1, metavar="N", help="Add each row's N main reasons.")] = None,
    identifiers: options.Identifiers = None,
    jobs: options.Jobs = options.ALL_CORES,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Predict each row of a table, in order, from a saved model."""
    from hornbeam.parallel import on_cluster
    from hornbeam.table.reading import read_batches
    from hornbeam.table.writing import check_output, write_batches

    if interval is not None:
        options.check_level("--interval", interval)
    for quantile in quantiles or ():
        options.check_level("--quantile", quantile)
    options.check_outputs_differ(inputs=[model_file, table_file], outputs=[output])
    if output is not None:
        check_output(output)
    model = hb.load(model_file).set_params(n_jobs=jobs)
    if hasattr(model, "classes_"):
        options.refuse_flags(
            "is for regression, and this model predicts classes", quantile=quantiles, above=above
        )
    request = _Request(
        interval, list(dict.fromkeys(quantiles or ())), above, "mean" if of_mean else "outcome", reasons
    )
    batches = read_batches(
        table_file,
        reading,
        schema=model._posterior.binner.schema,
        conventions=model.metadata_.get("conventions"),
        carry=identifiers or (),
    )

    def frames() -> Iterator["pl.DataFrame"]:
        with progress("Predicting", None) as advance:
            for batch in batches:
                yield _beside(batch.carried, request.answer(model, batch.frame))
                advance(batch.frame.height)

    with on_cluster(scheduler), rows_kept_whole(output):
        if as_json and output is None:
            show_json_list("predictions", (row for frame in frames() for row in frame.iter_rows(named=True)))
            return
        n_rows = write_batches(frames(), output)
    if as_json:
        show_json({"output": output, "n_rows": n_rows})
    elif output not in (None, "-"):
        say(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


@dataclass(frozen=True)
class _Request:
    level: float | None
    quantiles: list[float]
    above: float | None
    of: str
    n_reasons: int | None

    def answer(self, model: Any, X: "pl.DataFrame") -> "pl.DataFrame":
        import polars as pl

        if X.height == 0:  # A row of blanks gives the header of an empty result.
            return self.answer(model, X.clear(1)).clear()
        frame = pl.DataFrame(
            self._of_classes(model, X) if hasattr(model, "classes_") else self._of_numbers(model, X)
        )
        return frame.hstack(model.reasons(X, k=self.n_reasons).to_frame()) if self.n_reasons else frame

    def _of_numbers(self, model: Any, X: "pl.DataFrame") -> dict[str, Any]:
        columns = {"prediction": model.predict(X)}
        if self.level is not None:
            columns["low"], columns["high"] = model.predict_interval(X, level=self.level, of=self.of).T
        if self.quantiles:
            values = model.predict_quantiles(X, self.quantiles, of=self.of).T
            columns.update(zip((f"quantile_{quantile}" for quantile in self.quantiles), values, strict=True))
        if self.above is not None:
            columns["p_above"] = model.predict_exceedance(X, self.above, of=self.of)
        return columns

    def _of_classes(self, model: Any, X: "pl.DataFrame") -> dict[str, Any]:
        probabilities = model.predict_proba(X)
        intervals = None if self.level is None else model.predict_interval(X, level=self.level)
        columns = {"prediction": model.classes_[probabilities.argmax(axis=1)].tolist()}
        for index, label in enumerate(model.classes_):
            columns[f"p_{label}"] = probabilities[:, index]
            if intervals is not None:
                columns[f"low_{label}"], columns[f"high_{label}"] = intervals[:, index].T
        return columns


def _beside(carried: "pl.DataFrame", answers: "pl.DataFrame") -> "pl.DataFrame":
    for name in carried.columns:
        if name in answers.columns:
            raise InputError(f"The column {name!r} cannot be copied, since the output has one of that name.")
    return carried.hstack(answers) if carried.width else answers
