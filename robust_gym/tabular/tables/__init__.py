"""Users' CSVs and DataFrames, as checked columns."""
