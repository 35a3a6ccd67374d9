# textpare compare --grid grids/sicl_table5 --data.train rows.csv
# SICL's Table 5: four selectors with SICL and without, on Emotion or SST-5.
config: paper/sicl_driven
set:
  data.shots: 10
grid:
  data.llm: [meta-llama/Llama-3.1-8B, Qwen/Qwen2.5-7B]
  data.retriever: [cluster_diversity, kate, iccl, ppl]
  data.policy: [flat, driven]
