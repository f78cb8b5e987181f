# `tiny`, with one sample in eight from real footage. Give it `--set steps.footage.source=LOCATION`.
extends: tiny
steps:
  footage:
    kind: curate
    step: 0.45  # long enough for footage that is fast or has few frames a second
    long_frames: 33
    stride: 4
    test_fraction: 0  # the simulated scenes are the test
  base: {datasets: [scenes, footage]}
  encode: {datasets: {footage: 1}}
  paced: {datasets: {footage: 1}}
