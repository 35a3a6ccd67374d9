# textpare fit --config sicl_free --data.train few.csv
# Training-free SICL, on models that a CPU can run: which half of the labels, then which label.
model:
  class_path: ScorePredictor
data:
  class_path: InContextData
  init_args:
    policy: free
