"""Give tracks their ships, ages and second sightings, from the user's winds and AIS.

`work` takes one overpass at a time. `ais` and `courses` give where the ships were, and `winds` carries their
exhaust. `fit` scores each plume against each track, `pairing` chooses, and `rows` writes the result down.
`links` joins Terra's tracks to Aqua's. Only `ais` and `wind_files` need the extra.
"""
