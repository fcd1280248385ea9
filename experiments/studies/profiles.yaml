description: The same cases when the tools' names and descriptions are clear, overlapping or persuasive.
settings: {suite: handbook, sample: 20, repetitions: 1, judge: false}
arms:
  - {name: clear, profile: clear}
  - {name: overlapping, profile: overlapping}
  - {name: persuasive, profile: persuasive}
criteria:
  require:
    - {metric: selection, arm: clear, better_than: overlapping}
    - {metric: selection, arm: clear, better_than: persuasive}
