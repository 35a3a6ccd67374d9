# textpare fit --config classifier --data.train tickets.csv
# The best classifier: a network on 64 tokens of evidence, blended with a linear teacher.
model:
  class_path: TextClassifier
data:
  class_path: MinimizedData
