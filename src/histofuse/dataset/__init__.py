"""A cohort with its features, extracted once for every fold and recipe."""
