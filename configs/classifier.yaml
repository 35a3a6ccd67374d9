# textpare fit --config classifier --data.train tickets.csv
# A linear model answers the easy rows. The rest go on to a network that reads 64 tokens of each text.
model:
  class_path: TextClassifier
data:
  class_path: MinimizedData
