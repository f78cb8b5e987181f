# `paper`, distilled to a four-step causal model with a light decoder. In paper's workspace it reuses paper's steps.
extends: paper
name: realtime
cluster: {recompute_share: 1}
steps:
  # The teacher must know stops and turns too, or distribution matching would train them out of the student.
  paced: {kind: encode, model: base, datasets: {footage: 7, scenes: 5}, random_starts: 0, paced: 1}
  paced_action: &training
    kind: train
    stage: action
    model: memory
    windows: paced
    updates: 2000
    learning_rate: 0.00002
    warmup_updates: 100
    seed: 5
  paced_memory: {<<: *training, stage: memory, model: paced_action, wear: 1, seed: 6}
  causal:
    <<: *training
    stage: causal
    model: paced_memory
    updates: 3000
    learning_rate: 0.0001
    chunking: {latents: 4, window: 8, lora_rank: 128}
    wear: 1
    seed: 7
  pairs: {kind: ode_pairs, model: causal, windows: paced, pairs: 2000, solver_steps: 48, guidance: 4, wear: 1}
  ode: {<<: *training, stage: ode, model: causal, windows: pairs, updates: 1000, seed: 8}
  dmd: &matching
    kind: train
    stage: dmd
    model: ode
    windows: paced
    updates: 12600  # 10,500 of the critic's, and one of the student's after every five
    learning_rate: 0.00001
    betas: [0, 0.999]
    matching: {critic_updates: 5, critic_learning_rate: 0.000002, guidance: 4}
    seed: 9
  long: {kind: encode, model: base, datasets: {footage: 1}, frames: 161, random_starts: 0, paced: 1}
  rolling: {<<: *matching, stage: rolling, model: dmd, windows: long, updates: 3600, seed: 10}
  decoder:
    <<: *training
    stage: decoder
    model: rolling
    updates: 20000
    learning_rate: 0.0005
    decay_share: 0.5
    seed: 11
  evaluate: {model: decoder, light_decoder: true, refine_boundary: false}  # as a stream shows it
  register: {model: decoder, name: panoworld-realtime}
