"""A sentence encoder such as MiniLM. As a decision model, it picks the option nearest in meaning. Blocking."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from henchmen.actors.backends.base import Decision, Reply, Request
from henchmen.supervisors.engine.head import Head, Vectors
from henchmen.supervisors.engine.store import ENCODER_FILES

WINDOW_TOKENS = 254
BATCH_TOKENS = 1024
KEPT_VECTORS = 4096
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
        self._known: dict[bytes, Vectors] = {}
        self._head = lru_cache(8)(self._learn)

    def answer(self, request: Request) -> Reply:
        if request.decision:
            return self._decide(request.decision)
        return Reply(text="", vectors=self.embed(request.embed).tobytes())

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text. A long one is read in windows, all of which count."""
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        known = self._known = self._known if len(self._known) < KEPT_VECTORS else {}
        # Windows of one length run together, since padding would be work for nothing.
        windows: defaultdict[int, list[tuple[bytes, list[int]]]] = defaultdict(list)
        for key, text in dict(zip(keys, texts, strict=True)).items():
            if key not in known:
                first, *tokens, last = self._tokenizer.encode(text, padding=None, truncation=None).ids
                for start in range(0, len(tokens) or 1, WINDOW_TOKENS):
                    window = [first, *tokens[start : start + WINDOW_TOKENS], last]
                    windows[len(window)].append((key, window))
        sums: dict[bytes, Vectors] = {}
        for length, alike in windows.items():
            for start in range(0, len(alike), step := BATCH_TOKENS // length):
                owners, batch = zip(*alike[start : start + step], strict=True)
                for key, total in zip(owners, self._run(np.array(batch, np.int64)), strict=True):
                    sums[key] = sums.get(key, 0) + total
        known.update((key, total / np.linalg.norm(total)) for key, total in sums.items())
        return np.array([known[key] for key in keys], np.float32)

    def _run(self, ids: NDArray[np.int64]) -> Vectors:
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(self._session.run(None, {name: feed[name] for name in self._inputs})[0].sum(axis=1))

    def _decide(self, decision: Decision) -> Reply:
        (vector,) = self.embed([decision.text])
        if decision.examples:
            head = self._head(decision.examples)
            options, weights = head.labels, np.exp(head.scores(vector[None])[0] / LEARNT_TEMPERATURE)
        else:
            options = list(decision.criteria)
            described = [name if means == name else f"{name}: {means}" for name, means in decision.criteria.items()]
            vectors = self.embed([text.replace("_", " ") for text in described])
            weights = np.exp(vectors @ vector / TEMPERATURE)
        shares = {
            option: round(float(share), 4) for option, share in zip(options, weights / weights.sum(), strict=True)
        }
        best = max(shares, key=shares.__getitem__)
        return Reply(text=best, confidence=shares[best], probabilities=shares)

    def _learn(self, examples: tuple[tuple[str, str], ...]) -> Head:
        return Head(self.embed([text for text, _ in examples]), [option for _, option in examples])
