description: What does showing the chat model one tool, instead of all, do to tokens, latency and correctness?
settings: {suite: toy_store, sample: all, repetitions: 1, judge: false}
arms:
  - variant: gated
  - variant: narrowed
criteria:
  require:
    - {metric: tokens, arm: narrowed, better_than: gated}
    - {metric: passed, arm: narrowed, no_worse_than: gated}
