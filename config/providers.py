"""An agent's model, from a roster name or `provider/model`."""

from henchmen.config.errors import BadConfig
from henchmen.config.loading import server_url
from henchmen.config.roster import checked
from henchmen.config.settings import BackendName, Model, Settings
from henchmen.config.typed import nearest

_LOCAL: dict[str, BackendName] = {"builtin": "builtin", "lmstudio": "lmstudio", "ollama": "ollama"}
_HOSTED = {
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}


def model_named(name: str | Model, settings: Settings) -> Model | None:
    """None if it can only be a roster name, and the roster has no models yet."""
    if isinstance(name, str):
        provider, _, model = name.partition("/")
        if name in settings.models:
            return settings.models[name]
        if model and provider in _LOCAL:
            url = "" if provider == "builtin" else server_url(provider)
            name = Model(backend=_LOCAL[provider], model=model, base_url=url)
        elif model and provider in _HOSTED:
            name = Model(
                backend="openai-compat",
                model=model,
                base_url=_HOSTED[provider],
                cloud=True,
                key_env=f"{provider.upper()}_API_KEY",
                token_field="max_completion_tokens" if provider == "openai" else "max_tokens",
            )
        elif name == "default" and not settings.models:
            return None
        else:
            known = [*settings.models, *(f"{each}/{model or name}" for each in (*_LOCAL, *_HOSTED))]
            raise BadConfig(f"'{name}' is no roster name or provider/model; {nearest(name, known)}")
    return checked(Settings(models={name.model: name})).models[name.model]
