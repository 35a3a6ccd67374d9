# textpare fit --config sicl_driven --data.train few.csv
# Training-driven SICL, on models that a CPU can run: a score predictor picks each row's questions.
model:
  class_path: ScorePredictor
data:
  class_path: InContextData
  init_args:
    policy: driven
