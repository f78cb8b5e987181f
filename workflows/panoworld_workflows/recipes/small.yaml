# `tiny` trained for longer and then jointly, with ablations. docs/evaluation.md has its figures.
extends: tiny
name: small
steps:
  scenes: {clips: 1024}
  # Flights that come back are where memory has something to teach.
  returns: {kind: simulate, paths: returning, clips: 768, frames: 33, seed: 1}
  test_scenes: null
  benchmark: {kind: simulate, benchmark: true}
  test_returns: {kind: simulate, paths: returning, clips: 48, frames: 33, split: test}
  encode_returns: {kind: encode, model: base, datasets: {returns: 1}, random_starts: 2}
  encode_both: {kind: encode, model: base, datasets: {scenes: 3, returns: 1}, random_starts: 2}
  pretrain: {updates: 800}
  action: {updates: 1400}
  memory: {windows: encode_returns, updates: 800, pair_updates: 250, learning_rate: 0.004}
  references: {kind: references, dataset: scenes}
  evaluate: &benchmark
    kind: evaluate
    model: memory
    dataset: benchmark
    references: references
    captions: false
    fid_model: null
    compare: [repeat, reversed, no_dprc]
  revisits: &revisits
    <<: *benchmark
    dataset: test_returns
    compare: [no_gma, random_memory, aligned, refined_aligned]
  joint:
    kind: train
    stage: joint
    model: memory
    windows: encode_both
    updates: 1600
    learning_rate: 0.002
    warmup_updates: 50
    decay_share: 0.6
    betas: [0.9, 0.95]
    caption_dropout: 0.5
    seed: 4
  evaluate_joint: {<<: *benchmark, model: joint}
  revisits_joint: {<<: *revisits, model: joint}
  register: {name: panoworld-small, model: joint}
