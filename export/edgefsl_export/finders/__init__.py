"""Making what the package holds of the learnt finders."""
