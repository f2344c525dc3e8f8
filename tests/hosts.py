"""Fake servers that load and unload models."""

from tests.servers import LMStudio, Ollama, OpenAI, Raw

GIB = 2**30


class OllamaHost(Ollama):
    def __init__(self, *answers):
        super().__init__(*answers)
        self.installed = {"tiny:latest": {}, "other:latest": {}}
        self.loaded, self.loads, self.sizes, self.load_s = set(), [], {}, 0

    def route(self, seen):
        if seen.path == "/api/ps":
            return {"models": [{"name": f"{n}:latest", "size": self.sizes.get(n, GIB)} for n in sorted(self.loaded)]}
        name = (seen.body or {}).get("model", "").partition(":")[0]
        if seen.path != "/api/chat" or f"{name}:latest" not in self.installed:
            return super().route(seen)
        if seen.body.get("keep_alive") == 0:
            self.loaded.discard(name)
        elif name not in self.loaded:
            self.loads.append(seen.body)
            self.stopping.wait(self.load_s)
            self.loaded.add(name)
        return super().route(seen) if seen.body["messages"] else {"done": True}


class LMStudioHost(LMStudio):
    unloads = True

    def route(self, seen):
        if seen.path == "/api/v1/models/load":
            self.loads.append(seen.body)
            self.loaded.add(seen.body["model"])
            return {"type": "llm", "instance_id": seen.body["model"], "status": "loaded"}
        if seen.path == "/api/v1/models/unload":
            if self.unloads is True:
                self.loaded.discard(seen.body["instance_id"])
            return seen.body if isinstance(self.unloads, bool) else self.unloads
        return super().route(seen)


class RouterHost(OpenAI):
    """llama-server, started with no model."""

    def __init__(self, *answers):
        super().__init__(*answers)
        self.loaded, self.loads = set(), []

    def route(self, seen):
        if seen.path == "/models":
            return {"data": [{"id": "tiny", "status": {"value": "loaded" if self.loaded else "unloaded"}}]}
        if seen.path not in ("/models/load", "/models/unload"):
            return super().route(seen)
        if seen.body["model"] != "tiny":
            return Raw(404, {"error": {"code": 404, "message": "model is not found"}})
        self.loaded = {"tiny"} if seen.path == "/models/load" else set()
        self.loads += [seen.body] * len(self.loaded)
        return {"success": True}
