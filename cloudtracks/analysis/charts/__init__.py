"""Each figure, described once. `plots` draws it for print, and the report for a screen."""
