# The demo: a model of about a million parameters that learns to be steered in minutes on two cores.
name: tiny
clip: {height: 64, frames: 17, step: 0.15}
steps:
  # Longer than a window, so that the memory stage has frames to take anchors from.
  scenes: {kind: simulate, clips: 512, frames: 33}
  test_scenes: {kind: simulate, clips: 48, split: test}
  base:
    kind: base
    datasets: [scenes]
    small: {layers: 4, heads: 2, head_size: 64, ffn_size: 384, latent_channels: 40}
    architecture: {wrap: harmonic, highest_harmonic: 7, branch_heads: 1, lora_rank: 8, text_tokens: 16}
    sampling: {steps: 2, guidance: 1}
  encode: {kind: encode, model: base, datasets: {scenes: 7}}
  pretrain: &training
    kind: train
    stage: pretrain
    model: base
    windows: encode
    updates: 500
    learning_rate: 0.004
    warmup_updates: 20
    decay_share: 0.4
    betas: [0.9, 0.95]
    caption_dropout: 0.5
  panorama: {<<: *training, stage: panorama, model: pretrain, updates: 50, learning_rate: 0.0005, seed: 1}
  # The path matters most at high noise, where the frames themselves do not give the motion away.
  action: {<<: *training, stage: action, model: panorama, updates: 700, shift: 10, seed: 2}
  paced: {kind: encode, model: base, datasets: {scenes: 7}, paced: 2}
  memory:
    <<: *training
    stage: memory
    model: action
    windows: paced
    updates: 160
    pair_updates: 80
    wear: 1
    seed: 3
  causal:
    <<: *training
    stage: causal
    model: memory
    windows: paced
    updates: 300
    learning_rate: 0.003
    chunking: {latents: 1, window: 2, lora_rank: 16}
    wear: 1
    seed: 5
  pairs: {kind: ode_pairs, model: causal, windows: paced, pairs: 128, solver_steps: 8, guidance: 1, wear: 1}
  ode: {<<: *training, stage: ode, model: causal, windows: pairs, updates: 30, learning_rate: 0.0003, seed: 6}
  dmd: &matching
    kind: train
    stage: dmd
    model: ode
    windows: paced
    updates: 90
    learning_rate: 0.0001
    betas: [0, 0.95]
    matching: {critic_learning_rate: 0.001, guidance: 1}
    caption_dropout: 0.5
    seed: 7
  long: {kind: encode, model: base, datasets: {scenes: 7}, frames: 33, random_starts: 0, paced: 1}
  rolling: {<<: *matching, stage: rolling, model: dmd, windows: long, updates: 36, seed: 8}
  evaluate: {kind: evaluate, model: rolling, dataset: test_scenes, captions: false, fid_model: null}
  register: {kind: register, model: rolling, name: panoworld-tiny}
