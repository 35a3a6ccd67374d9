# textpare fit --config quickstart
# The classifier on 2,225 BBC news articles, which are downloaded on first use.
model:
  class_path: TextClassifier
data:
  class_path: MinimizedData
  init_args:
    train: sample:bbc
