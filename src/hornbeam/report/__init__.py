"""One offline HTML page for each of `explain`, `fit`, `effect` and `why`."""
