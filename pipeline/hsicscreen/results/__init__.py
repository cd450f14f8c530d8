"""A finished screen: its rows, queries, plots, report and exports."""
