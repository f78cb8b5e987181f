# `tiny` trained for longer and then jointly, with ablations and no distillation. docs/figures.md has its figures.
extends: small-realtime
name: small
steps:
  causal: null
  pairs: null
  ode: null
  dmd: null
  long: null
  rolling: null
  teacher: null
  teacher_four_steps: null
  student_before_dmd: null
  student: null
  register: {model: joint, name: panoworld-small}
