"""Step 1: inverse depth and its noise, from a sensor or a stereo pair."""
