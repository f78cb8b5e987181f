# Wan's sides are multiples of 32, so the model works at 704×1408 and its videos are resized to 720×1440.
extends: paper
name: paper-720p
cluster: {recompute_share: 0.7}
clip: {height: 704}
steps:
  base: {video_height: 720}
  register: {name: panoworld-720p}
