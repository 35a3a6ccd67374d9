# textpare fit --config paper/sicl_free --data.train rows.csv
# Training-free SICL as published: a 7B model, demonstrations by T5, and replies generated and parsed.
# The paper also uses meta-llama/Llama-3.2-3B and meta-llama/Llama-3.1-8B, and 10 shots.
model:
  class_path: ScorePredictor
data:
  class_path: InContextData
  init_args:
    policy: free
    llm: Qwen/Qwen2.5-7B
    embedder: google-t5/t5-base
    chat_template: false
    answering: generate
    instruction: >-
      You are a helpful assistant. Predict the label or the score of the input, and reply with that alone. Use only
      the options, or the range, that the question gives.
