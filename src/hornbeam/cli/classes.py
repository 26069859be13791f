"""Where cli/learn.py finds this function until it imports it from its home."""

from hornbeam.table.row_values import column_and_value as column_and_value
