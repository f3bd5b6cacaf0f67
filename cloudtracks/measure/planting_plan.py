"""What tracks are planted, and how densely. Analyses read this without loading the code that draws them."""

# Raise it with any change here, in `planting` or in `recovery`, so that older rows are planted again.
PLANTING = 1

# The median, the spread of the logarithm, and the limits. They bracket what a detector can just see.
CONTRAST = (0.11, 0.9, 0.012, 1.2)
WIDTH_KM = (7.0, 0.4, 2.5, 20.0)
LENGTH_KM = (160.0, 0.5, 45.0, 500.0)
# Low cloud for each track. At this, tracks cover about a twentieth of it.
AREA_KM2 = 25_000
