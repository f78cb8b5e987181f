# The paper's three stages and all around them at the smallest size, to check an installation or a cluster. The model learns nothing.
extends: tiny
name: smoke
clip: {height: 32, frames: 9}
steps:
  scenes: {clips: 6, frames: 17}
  test_scenes: {clips: 2}
  flights: {kind: raw_flights, flights: 1, height: 128, seconds: 3, faults: {lead: 0, spikes: 0, drift: 0}}
  footage: {kind: curate, footage: flights, long_frames: 17, test_fraction: 0}
  base:
    small: {layers: 1, heads: 2, head_size: 16, ffn_size: 32, latent_channels: 16}
    architecture: {highest_harmonic: 3, lora_rank: 2}
  encode: {datasets: {scenes: 1, footage: 1}}
  pretrain: {updates: 2}
  panorama: {updates: 2}
  action: {updates: 2}
  memory: {windows: encode, updates: 3, pair_updates: 1}
  # smoke-realtime has these.
  paced: null
  causal: null
  pairs: null
  ode: null
  dmd: null
  long: null
  rolling: null
  references: {kind: references, dataset: scenes, updates: 2}
  evaluate: {model: memory, references: references}
  register: {model: memory, name: panoworld-smoke}
