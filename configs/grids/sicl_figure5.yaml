# textpare compare --grid grids/sicl_figure5 --data.train rows.csv
# SICL's Figure 5: the same demonstrations, with the task simplified and not.
config: paper/sicl_driven
grid:
  data.llm: [meta-llama/Llama-3.2-3B, meta-llama/Llama-3.1-8B, Qwen/Qwen2.5-7B]
  data.shots: [5, 10]
  data.policy: [flat, driven]
