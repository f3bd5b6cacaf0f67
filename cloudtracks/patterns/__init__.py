"""Sugar, gravel, fish and flower: the cloud patterns of the trade winds. See docs/patterns.md."""
