"""Why a model answered as it did. Returns arrays and tables, and draws nothing."""
