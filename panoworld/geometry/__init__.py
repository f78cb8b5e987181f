"""The sphere, poses and camera paths."""
