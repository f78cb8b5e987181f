# The paper's training at 480×960. docs/paper.md says which numbers are the paper's and which are ours.
name: paper
cluster: {gpu: true, workers: 4, precision: bf16, zero_stage: 2, recompute_share: 0.2, checkpoint_seconds: 900}
clip: {height: 480, frames: 81, step: 0.05}
steps:
  footage:
    kind: curate
    source: footage
    long_frames: 161
    filters: {scheme: dual}
    captioner: {model: Qwen/Qwen3-VL-8B-Instruct, gpus: 1, workers: 4}
  scenes: {kind: simulate, environment: all, clips: 50000, frames: 161}
  test_scenes: {kind: simulate, environment: all, benchmark: true}
  base:
    kind: base
    pretrained: Wan-AI/Wan2.2-TI2V-5B-Diffusers
    architecture: {wrap: roll, lora_rank: 64, branch_heads: 3}
    anchors: {count: 4, nearest: 0.2, farthest: 2.0}
    sampling: {steps: 30, guidance: 5}
  encode: {kind: encode, model: base, datasets: {footage: 7, scenes: 5}}
  panorama:
    kind: train
    stage: panorama
    model: base
    windows: encode
    batch_size: 4
    updates: 17500  # 70,000 samples
    learning_rate: 0.0001
    warmup_updates: 200
    decay_share: 0.2
  action_1: &action
    kind: train
    stage: action
    model: panorama
    windows: encode
    batch_size: 4
    epochs: 2
    learning_rate: 0.0001
    warmup_updates: 200
    seed: 1
  action_2: {<<: *action, model: action_1, learning_rate: 0.00005, seed: 2}
  action_3: {<<: *action, model: action_2, learning_rate: 0.00002, decay_share: 0.5, seed: 3}
  memory:
    kind: train
    stage: memory
    model: action_3
    windows: encode
    batch_size: 4
    pair_updates: 5000  # 20,000 pairs,
    updates: 17500      # then 50,000 clips
    learning_rate: 0.0001
    warmup_updates: 200
    decay_share: 0.2
    seed: 4
  references: {kind: references, dataset: footage, frames: 2048, updates: 3000}
  evaluate: {kind: evaluate, model: memory, dataset: test_scenes, references: references}
  register: {kind: register, model: memory, name: panoworld}
