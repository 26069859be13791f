"""Model files: an envelope, what it holds, and values that JSON lacks. See docs/reference/model-files.md."""
