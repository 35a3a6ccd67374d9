# textpare compare --grid grids/sicl_table4 --data.train cifar10/ --data.base_url URL
# SICL's Table 4: CIFAR-10 with InternVL 2.5.
# These models come with code, which textpare never runs: serve each with vLLM, or name another --data.llm.
config: paper/sicl_driven
set:
  data.shots: 10
  data.embedder: facebook/dinov2-small
grid:
  data.llm: [OpenGVLab/InternVL2_5-4B, OpenGVLab/InternVL2_5-8B, OpenGVLab/InternVL2_5-26B]
  data.retriever:
    - {data.retriever: clustering_retrieval, data.policy: flat}
    - {data.retriever: cluster_diversity, data.policy: flat}
    - {data.retriever: kate, data.policy: flat}
    - {data.retriever: icl_rerank, data.policy: flat}
    - {data.retriever: kate, data.policy: free}
