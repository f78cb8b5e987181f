# `tiny` trained for longer and jointly before it is distilled, with ablations. docs/evaluation.md has its figures.
extends: tiny
name: small
steps:
  scenes: {clips: 1024}
  test_scenes: null
  benchmark: {kind: simulate, benchmark: true}
  test_returns: {kind: simulate, paths: returning, clips: 48, frames: 33, split: test}
  pretrain: {updates: 800}
  action: {updates: 1400}
  memory: {updates: 450, pair_updates: 150}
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
    windows: paced
    updates: 1600
    learning_rate: 0.002
    warmup_updates: 50
    decay_share: 0.6
    betas: [0.9, 0.95]
    caption_dropout: 0.5
    wear: 1
    seed: 4
  evaluate_joint: {<<: *benchmark, model: joint}
  revisits_joint: {<<: *revisits, model: joint}
  causal: {model: joint, updates: 1000}
  register: {name: panoworld-small}
