"""Generates text with a language model: python examples/generate.py FOLDER "A prompt" [DEVICE]"""

import sys

import numpy as np
import trtmend
from tokenizers import Tokenizer

folder, prompt, device = (*sys.argv[1:], "cuda")[:3]
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
sizes = {"batch_size": (1, 1, 1), "sequence_length": (1, 1, 128), "past_sequence_length": (0, 64, 256)}
model = trtmend.load(f"{folder}/model.onnx", sizes=sizes, fixed_caches=True, device=device)
names = {spec.name for spec in model.get_inputs()}

step = model.sequence()
tokens, seen = tokenizer.encode(prompt).ids, 0
for _ in range(64):
    feed = {
        "input_ids": [tokens[seen:]],
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": [list(range(seen, len(tokens)))],
    }
    logits = step({name: value for name, value in feed.items() if name in names})["logits"]
    tokens, seen = [*tokens, int(logits[0, -1].argmax())], len(tokens)
print(tokenizer.decode(tokens))
