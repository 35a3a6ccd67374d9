# textpare fit --config fast --data.train tickets.csv
# The classifier's linear model alone: it fits in seconds, and predicts without torch.
model:
  class_path: TextClassifier
data:
  class_path: MinimizedData
  init_args:
    network: false
