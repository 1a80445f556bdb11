"""The loop of one run, what it records, and how many runs are batched. No module here names an algorithm."""
