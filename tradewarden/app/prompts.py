"""Stored prompts, for trading agents."""

from tradewarden.agents.prompts import StoredPrompt
from tradewarden.app.settings import Settings
from tradewarden.app.store import open_store
from tradewarden.core.errors import InputError
from tradewarden.state.prompts import PromptStore, parse_reference


def load_stored_prompt(settings: Settings, reference: str) -> StoredPrompt:
    """`reference` is "name@3", or "name" for its newest version."""
    name, version = parse_reference(reference)
    with open_store(settings, "research") as store:
        prompt = PromptStore(store).get(name, version)
    if prompt is None:
        raise InputError(
            f"there is no stored prompt {reference}; `tradewarden prompts list` shows them, and "
            f"`tradewarden prompts save {name} FILE` saves one"
        )
    return StoredPrompt(prompt.full_text, prompt.reference, prompt.model, prompt.output_schema)
