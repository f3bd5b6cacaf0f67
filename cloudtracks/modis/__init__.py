"""MODIS Level 1B: names, reading, calibration, geolocation and composite recipes."""
