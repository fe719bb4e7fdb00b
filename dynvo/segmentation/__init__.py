"""Steps 3 and 4: rigid clusters in the scene flow, and which of them is the world."""
