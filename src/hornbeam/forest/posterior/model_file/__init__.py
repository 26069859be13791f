"""Model files: an envelope, what it holds, and values that JSON lacks. See docs/model-files.md."""
