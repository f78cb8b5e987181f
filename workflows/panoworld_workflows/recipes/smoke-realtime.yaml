# `smoke`, and then every stage of `realtime` at the smallest size.
extends: smoke
name: smoke-realtime
steps:
  paced: {kind: encode, model: base, datasets: {scenes: 1}, paced: 1}
  causal: {kind: train, stage: causal, model: memory, windows: paced, updates: 2, chunking: {latents: 1, lora_rank: 2}}
  pairs: {kind: ode_pairs, model: causal, windows: paced, pairs: 4, solver_steps: 4}
  ode: {kind: train, stage: ode, model: causal, windows: pairs, updates: 2}
  dmd: {kind: train, stage: dmd, model: ode, windows: paced, updates: 6}
  long: {kind: encode, model: base, datasets: {scenes: 1}, frames: 17, paced: 1}
  rolling: {kind: train, stage: rolling, model: dmd, windows: long, updates: 6}
  decoder: {kind: train, stage: decoder, model: rolling, windows: paced, updates: 2, decoder: {width: 8}}
  evaluate: {model: decoder, light_decoder: true}
  register: {model: decoder}
