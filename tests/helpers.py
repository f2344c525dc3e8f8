from henchmen import Machine, Model, Route, Settings, open_runtime

LABELS = ["billing", "shipping"]
TEXT = "The card was charged twice"


def fields(**properties):
    shapes = {name: {"type": shape} if isinstance(shape, str | list) else shape for name, shape in properties.items()}
    return {"type": "object", "properties": shapes, "required": list(shapes)}


def local(name, port=1, **keys):
    """A roster entry for a fake backend. Nothing connects to its address."""
    return Model(backend="openai-compat", model=name, base_url=f"http://127.0.0.1:{port}/v1", **keys)


def cloud(name, **keys):
    url = "https://models.example/v1"
    return Model(backend="openai-compat", model=name, base_url=url, cloud=True, key_env="HOSTED_KEY", **keys)


def roster(*models, tool="classify", **route):
    by_name = {model.model: model for model in models}
    return Settings(machine=Machine(meta=True), models=by_name, routes={tool: Route(**route)})


async def once(settings, tool, *args, backend=None, **kwargs):
    async with open_runtime(settings, backend=backend) as crew:
        return await getattr(crew, tool)(*args, **kwargs)


async def classify(settings, text=TEXT, labels=LABELS, **kwargs):
    return await once(settings, "classify", text, labels, **kwargs)
