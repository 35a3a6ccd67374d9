# textpare fit --config icl --data.train few.csv
# The best in-context method: no LLM, flat, decomposed or fused, chosen on held-out rows.
model:
  class_path: ScorePredictor
data:
  class_path: InContextData


  init_args:
    groups: summed
    grouping: balanced
    within: true
