"""The map: place recognition, loops, the pose graph and the saved map. It corrects poses from above."""
