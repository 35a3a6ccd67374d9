# textpare compare --grid grids/sicl_table1 --data.train rows.csv
# SICL's Table 1, for classes and scores: seven selectors against both forms of SICL.
config: paper/sicl_driven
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
    - {data.retriever: kate, data.policy: free}
    - {data.retriever: kate, data.policy: driven}
