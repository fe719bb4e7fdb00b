"""Step 5: the camera's pose and its status."""
