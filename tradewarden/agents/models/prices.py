"""What a call cost."""

from tradewarden.agents.models.providers import ModelName
from tradewarden.agents.records import Usage


def cost_usd(model: ModelName, usage: Usage) -> float | None:
    """None when the model has no known price."""
    if model.provider.price_list is None:
        return 0
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        price = genai_prices.calc_price(counted, model.id, provider_id=model.provider.price_list)
    except (LookupError, ValueError):
        return None
    return float(price.total_price)
