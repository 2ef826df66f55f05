# The paper's protocol at full size. Its recordings are not public, so these are simulated.
study: paper
title: Simulated EEG, 100 sentences
simulation: {}
recordings: data/generated/paper/recordings.tsv
window: [0.0, 2.8]
channels:
  [C4-T6, Cz-T6, T5-P4, T4-T6, Cz-T5, T3-T5, C3-C4, C3-T5, C3-Cz, C3-T3, C4-Cz, C4-T4, F8-T4, Cz-F8, C4-F8]
decimate: 16
split: random
test_fraction: 0.3
permutations: 10
approaches:
  linear: {}
  minmax: {}
