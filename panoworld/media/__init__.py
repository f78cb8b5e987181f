"""Video, still images and pose logs."""
