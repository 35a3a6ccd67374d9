# textpare fit --config paper/sicl_driven --data.train rows.csv
# Training-driven SICL as published: as paper/sicl_free, with six layers of BERT as the score predictor.
# The paper also uses meta-llama/Llama-3.2-3B and meta-llama/Llama-3.1-8B, and 10 shots.
model:
  class_path: ScorePredictor
  init_args:
    backbone: google-bert/bert-base-uncased
    layers: 6
    max_tokens: 512
    pooling: cls
    dropout: 0.3
    learning_rate: 2.0e-5
    head_learning_rate: null
data:
  class_path: InContextData
  init_args:
    policy: driven
    llm: Qwen/Qwen2.5-7B
    embedder: google-t5/t5-base
    chat_template: false
    cautious: false
    answering: generate
    instruction: >-
      You are a helpful assistant. Predict the label or the score of the input, and reply with that alone. Use only
      the options, or the range, that the question gives.
    max_texts: null
trainer:
  max_epochs: 10
