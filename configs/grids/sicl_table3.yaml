# textpare compare --grid grids/sicl_table3 --data.train sst5.csv
# SICL's Table 3: GPT-4o on SST-5. It sends your rows to OpenAI, and costs money.
# PPL is left out: no chat server gives a text's perplexity.
config: paper/sicl_driven
set:
  data.llm: gpt-4o
  data.base_url: https://api.openai.com/v1
grid:
  data.retriever:
    - {data.retriever: bm25, data.policy: flat}
    - {data.retriever: cluster_diversity, data.policy: flat}
    - {data.retriever: kate, data.policy: flat}
    - {data.retriever: delta_knn, data.policy: flat}
    - {data.retriever: ttf, data.policy: flat}
    - {data.retriever: iccl, data.policy: flat}
    - {data.retriever: kate, data.policy: driven}
