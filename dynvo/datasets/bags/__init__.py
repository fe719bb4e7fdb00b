"""ROS bags, and RealSense's own recordings, which are bags too. Both are readers like those in layouts/."""
