"""What follows from the tables that `cloudtracks ships` adds. None of it needs the extra."""
