# textpare fit --config paper/minimization --data.train articles.csv --data.recipe rake:20
# Context minimization as published: BERT-base on a recipe cut at 64 tokens, with none of textpare's additions.
model:
  class_path: TextClassifier
  init_args:
    backbone: google-bert/bert-base-uncased
    learning_rate: 2.0e-5
    head_learning_rate: null
    warmup: 0
    pooling: cls
    dropout: true
    freeze: null
    calibrate: false
data:
  class_path: MinimizedData
  init_args:
    recipe: rake:20
    share_budget: false
    blend: false
    resplit: true
trainer:
  max_epochs: 5
