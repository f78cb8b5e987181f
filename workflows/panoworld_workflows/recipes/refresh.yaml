# Fine-tunes the model in service on new footage, and replaces it only if that helped. The numbers suit the demo's
# model; docs/operations.md has them for another. Give it `--set steps.footage.source=LOCATION`.
name: refresh
clip: {height: 64, frames: 17, step: 0.15}
steps:
  footage: {kind: curate, source: footage, step: 0.45, long_frames: 33, stride: 4, test_fraction: 0}
  champion: {kind: champion, name: panoworld-tiny, watch: [footage]}
  # What the champion learnt from stays in the mix, so that it is not forgotten.
  scenes: {kind: simulate, clips: 512, frames: 33}
  test_scenes: {kind: simulate, clips: 48, split: test}
  encode: {kind: encode, model: champion, datasets: {scenes: 7, footage: 1}}
  finetune:
    kind: train
    stage: action
    model: champion
    windows: encode
    updates: 300
    shift: 10
    learning_rate: 0.001
    warmup_updates: 20
    decay_share: 0.5
    betas: [0.9, 0.95]
    caption_dropout: 0.5
    seed: 5
  # A causal champion serves its student, so that is distilled again from the tuned teacher. Any other skips these four.
  paced: {kind: encode, model: champion, datasets: {scenes: 7, footage: 1}, paced: 2}
  dmd: &matching
    kind: train
    stage: dmd
    if_causal: true
    model: finetune
    windows: paced
    updates: 90
    learning_rate: 0.0001
    betas: [0, 0.95]
    matching: {critic_learning_rate: 0.001, guidance: 1}
    caption_dropout: 0.5
    seed: 7
  long: {kind: encode, model: champion, datasets: {scenes: 7, footage: 1}, frames: 33, random_starts: 0, paced: 1}
  rolling: {<<: *matching, stage: rolling, model: dmd, windows: long, updates: 36, seed: 8}
  evaluate: &test {kind: evaluate, model: rolling, dataset: test_scenes, captions: false, fid_model: null}
  baseline: {<<: *test, model: champion}
  promote:
    kind: promote
    model: rolling
    evaluation: evaluate
    baseline: baseline
    gates:
      psnr: {gain: 0}
      ssim: {gain: -0.005}
