"""Find ship tracks in MODIS imagery and catalogue them."""
