"""Sets of columns: listed in a file, named among a table's columns, and stored for a screen."""
