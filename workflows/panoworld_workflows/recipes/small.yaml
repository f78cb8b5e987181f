# `tiny` trained for longer, and scored with each remedy for the first-frame gap.
extends: tiny
name: small
steps:
  scenes: {clips: 1024}
  test_scenes: {clips: 90, frames: 65}
  pretrain: {updates: 1500}
  panorama: {updates: 100}
  action: {updates: 2000}
  memory: {updates: 400, pair_updates: 100}
  # Four clips long, to show how the gap grows.
  long_replicated: &long
    {kind: evaluate, model: memory, dataset: test_scenes, captions: false, frames: 65, refine_boundary: false}
  long_aligned: {<<: *long, align_latents: true}
  long_refined: {<<: *long, refine_boundary: true}
  long_both: {<<: *long, refine_boundary: true, align_latents: true}
  replicated: {<<: *long, frames: null}
  register: {name: panoworld-small}
