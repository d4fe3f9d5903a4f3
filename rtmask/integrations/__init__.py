"""rtmask inside other programs."""
