"""One offline HTML page for each of `explain`, `fit` and `why`."""
