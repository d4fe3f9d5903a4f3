"""The picture of `rtmask plot`."""
