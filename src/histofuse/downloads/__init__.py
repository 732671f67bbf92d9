"""The public data sets are fetched, verified and unpacked."""
