"""Loading Hugging Face encoders, choosing their device, and running them in batches that fit in memory.

An `Encoder` takes token ids, and is fine-tuned as part of the classifier's `Network` or of the score predictor. An
`Embedder` takes texts or images, and gives a pretrained model's unit vectors, for finding similar rows.
"""

__all__: list[str] = []
