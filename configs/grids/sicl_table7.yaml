# textpare compare --grid grids/sicl_table7 --data.train sst5.csv
# SICL's Table 7: accuracy, tokens and time on SST-5, with the two cheap variants.
config: paper/sicl_driven
set:
  data.llm: meta-llama/Llama-3.1-8B
  data.shots: 10
grid:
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
    - {data.retriever: kate, data.policy: free, data.shots: 2, data.one_prompt: true}
    - {data.retriever: kate, data.policy: driven, data.shots: 2}
