# textpare compare --grid grids/sicl_table6 --data.train rows.csv
# SICL's Table 6: training-driven SICL with three selectors.
config: paper/sicl_driven
grid:
  data.llm: [meta-llama/Llama-3.2-3B, meta-llama/Llama-3.1-8B, Qwen/Qwen2.5-7B]
  data.shots: [5, 10]
  data.retriever: [bm25, cluster_diversity, kate]
