# textpare fit --config accurate --data.train tickets.csv
# The classifier with a larger network, which reads more of each row that reaches it. On a CPU it is much slower.
extends: classifier
model:
  init_args:
    backbone: sentence-transformers/all-mpnet-base-v2
data:
  init_args:
    predict_tokens: 256
    stop_early: false
