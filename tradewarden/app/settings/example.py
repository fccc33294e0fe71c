"""The text of `.env.example`, made from the settings so that none is ever left out."""

from tradewarden.app.settings import Settings

_HEADER = "# Copy to .env and uncomment what you need. A variable in the environment wins.\n"


def env_example() -> str:
    sections = [_HEADER]
    groups = [cls for cls in Settings.__mro__ if cls.__module__.startswith(__package__)]
    for group in [Settings, *reversed(groups[1:])]:
        sections.append(f"# --- {group.__doc__} ---\n")
        sections += [
            _entry(name) for name in group.__annotations__ if name in Settings.model_fields
        ]
    return "\n".join(sections)


def _entry(name: str) -> str:
    field = Settings.model_fields[name]
    default = "" if field.default is None else field.default
    shown = str(default).lower() if isinstance(default, bool) else default
    return f"# {field.description}\n# {name.upper()}={shown}\n"


if __name__ == "__main__":
    print(env_example(), end="")
