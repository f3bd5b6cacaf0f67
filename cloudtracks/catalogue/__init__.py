"""The track catalogue: schemas, measurement, records and public tables."""
