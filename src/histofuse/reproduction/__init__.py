"""A paper's experiments, written as data in `papers/`, and the one runner of them."""
