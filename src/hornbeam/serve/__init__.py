"""The page and the JSON interface of `hornbeam serve`."""
