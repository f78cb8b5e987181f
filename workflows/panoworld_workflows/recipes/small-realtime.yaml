# `small`, and then its joint model distilled for real time. In one workspace, the two share their steps.
extends: tiny
name: small-realtime
steps:
  # Climbing moves the picture least, and is the slowest to be learned.
  scenes: {clips: 1024, vertical_share: 0.33}
  base: {architecture: {branch_heads: 2}}
  test_scenes: null
  benchmark: {kind: simulate, benchmark: true}
  test_returns: {kind: simulate, paths: returning, clips: 48, frames: 33, split: test}
  pretrain: {updates: 800}
  action: {updates: 1400}
  memory: {updates: 400, pair_updates: 150}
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
    updates: 900
    learning_rate: 0.002
    warmup_updates: 50
    decay_share: 0.6
    betas: [0.9, 0.95]
    caption_dropout: 0.5
    wear: 1
    seed: 4
  evaluate_joint: {<<: *benchmark, model: joint}
  revisits_joint: {<<: *revisits, model: joint}

  # The same two models on the eight environments, which they never saw.
  places: {kind: simulate, environment: all, benchmark: true}
  place_returns: {kind: simulate, environment: all, paths: returning, clips: 48, frames: 33, split: test}
  places_frozen: &places {<<: *benchmark, dataset: places, compare: [repeat, no_dprc]}
  places_joint: {<<: *places, model: joint}
  place_revisits_frozen: &place_revisits {<<: *benchmark, dataset: place_returns, compare: [no_gma, random_memory]}
  place_revisits_joint: {<<: *place_revisits, model: joint}

  # Without rotation decoupling: the action stage again, on a camera that turns.
  turning: {kind: encode, model: base, datasets: {scenes: 7}, turning: 3}
  coupled_action:
    kind: train
    stage: action
    model: panorama
    windows: turning
    updates: 1400
    shift: 10
    learning_rate: 0.004
    warmup_updates: 20
    decay_share: 0.4
    betas: [0.9, 0.95]
    caption_dropout: 0.5
    seed: 2
  coupled: &unrefined {<<: *benchmark, model: coupled_action, refine_boundary: false, compare: [repeat]}

  causal: {model: joint, updates: 700, chunking: {lora_rank: 32}}
  pairs: {pairs: 256, solver_steps: 16}
  ode: {updates: 100}
  dmd: &matching
    updates: 300
    learning_rate: 0.00025
    decay_share: 0.7
    shift: 3
    matching: {critic_updates: 2, critic_learning_rate: 0.0003, row_weight: 16}
  rolling: {<<: *matching, updates: 60, learning_rate: 0.00005}
  teacher: {<<: *unrefined, model: joint, steps: 30}
  teacher_four_steps: {<<: *unrefined, model: joint, steps: 4}
  student_before_dmd: {<<: *unrefined, model: ode}
  student: {<<: *unrefined, model: rolling}
  register: {name: panoworld-small-realtime}
