# textpare fit --config quickstart_icl
# The icl preset on 200 BBC headlines, which are downloaded on first use.
extends: icl
data:
  init_args:
    train: sample:bbc_headlines
    instruction: Give the section of the news site that this headline is from.
    max_train_rows: 200
    max_test_rows: 100
    selection_calls: 240
