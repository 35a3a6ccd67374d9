# textpare compare --grid grids/sicl_table1_generation --data.train rows.csv
# SICL's Table 1, for generation. For translation, add --data.metric bleu.
config: paper/sicl_driven
set:
  data.task: generation
  data.instruction: You are a helpful assistant. Write the output for the last input, and reply with that alone.
grid:
  data.llm: [meta-llama/Llama-3.2-3B, meta-llama/Llama-3.1-8B, Qwen/Qwen2.5-7B]
  data.shots: [5, 10]
  data.retriever:
    - {data.retriever: bm25, data.policy: flat}
    - {data.retriever: cluster_diversity, data.policy: flat}
    - {data.retriever: kate, data.policy: flat}
    - {data.retriever: delta_knn, data.policy: flat}
    - {data.retriever: ttf, data.policy: flat}
    - {data.retriever: iccl, data.policy: flat}
    - {data.retriever: ppl, data.policy: flat}
    - {data.retriever: kate, data.policy: driven}
