"""A sentence encoder such as MiniLM as a decision model: it picks the option nearest in meaning. Blocking."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from henchmen.actors.backends.base import Decision, Reply
from henchmen.supervisors.engine.head import Head
from henchmen.supervisors.engine.store import ENCODER_FILES

WINDOW_TOKENS = 254
TEMPERATURE = 0.05  # what these encoders are trained with
LEARNT_TEMPERATURE = 0.1


class Encoder:
    def __init__(self, folder: Path) -> None:
        weights, tokenizer = (str(folder / file) for file in ENCODER_FILES)
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take cores from a language model beside it.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = {each.name for each in self._session.get_inputs()}
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._embed_option = lru_cache(4096)(self.embed)
        self._head = lru_cache(8)(self._learn)

    def embed(self, text: str) -> NDArray[np.float32]:
        """A unit vector for the whole text: a long one is read in windows, all of which count."""
        first, *tokens, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
        sums = []
        for start in range(0, len(tokens) or 1, WINDOW_TOKENS):
            ids = np.array([[first, *tokens[start : start + WINDOW_TOKENS], last]], np.int64)
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            sums.append(self._session.run(None, {name: feed[name] for name in self._inputs})[0][0].sum(axis=0))
        vector = np.sum(sums, axis=0)
        return np.asarray(vector / np.linalg.norm(vector), np.float32)

    def decide(self, decision: Decision) -> Reply:
        vector = self.embed(decision.text)
        if decision.examples:
            head = self._head(decision.examples)
            options, weights = head.labels, np.exp(head.scores(vector[None])[0] / LEARNT_TEMPERATURE)
        else:
            options = list(decision.criteria)
            described = [name if means == name else f"{name}: {means}" for name, means in decision.criteria.items()]
            vectors = np.stack([self._embed_option(text.replace("_", " ")) for text in described])
            weights = np.exp(vectors @ vector / TEMPERATURE)
        shares = {
            option: round(float(share), 4) for option, share in zip(options, weights / weights.sum(), strict=True)
        }
        best = max(shares, key=shares.__getitem__)
        return Reply(text=best, confidence=shares[best], probabilities=shares)

    def _learn(self, examples: tuple[tuple[str, str], ...]) -> Head:
        return Head(np.stack([self.embed(text) for text, _ in examples]), [option for _, option in examples])
