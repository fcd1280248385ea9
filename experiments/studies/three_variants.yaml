description: Does a router, always or behind a confidence gate, pick tools better than the chat model?
settings:
  suite: toy_store
  sample: all
  repetitions: 1
arms:
  - variant: as-shipped
  - variant: always-enforced
  - variant: gated
    threshold: 0.7
criteria:
  confidence_gap: 0.2
  require:
    - {metric: unfinished_replies, arm: gated, at_most: 10, total: true}
    - {metric: passed, arm: gated, no_worse_than: always-enforced}
    - {metric: passed, arm: gated, better_than: as-shipped}
