"""The programs that jaxrl_tabular is timed against."""
