"""The containers that granules come in: HDF4, netCDF-4, and our extracts of either."""
