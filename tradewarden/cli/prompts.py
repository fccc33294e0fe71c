"""`tradewarden prompts`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tradewarden.cli import options as opt
from tradewarden.cli.output import print_json, print_table, say
from tradewarden.core.errors import InputError

if TYPE_CHECKING:
    from tradewarden.research.prompts.compare import Comparison
    from tradewarden.research.prompts.library import Library
    from tradewarden.state.prompts import Prompt

app = typer.Typer(help="Save, list, diff, restore and compare versioned prompts.")

Reference = Annotated[str, Argument(metavar="NAME[@VERSION]")]
Versions = Annotated[
    list[str],
    Argument(metavar="NAME [OLD [NEW]]", help="By default the last two; also NAME@1 NAME@2."),
]


@contextmanager
def _library() -> Iterator["Library"]:
    from tradewarden.app.settings import load_settings
    from tradewarden.app.store import open_store
    from tradewarden.research.prompts.library import Library

    settings = load_settings()
    with open_store(settings, "research") as store:
        yield Library(settings, store)


@app.callback(invoke_without_command=True)
def main(context: typer.Context, as_json: opt.Json = False) -> None:
    if context.invoked_subcommand is None:
        list_prompts(None, as_json)


@app.command("list")
def list_prompts(
    name: Annotated[str | None, Argument(help="List this prompt's versions.")] = None,
    as_json: opt.Json = False,
) -> None:
    """List the newest version of every prompt. This is the default."""
    from tradewarden.core.clock import NEW_YORK
    from tradewarden.report.figures import moment

    with _library() as library:
        found = library.history(_one(library, name).name) if name else library.newest()
    if as_json:
        return print_json(found)
    rows = (
        [p.name, p.version, moment(p.saved, NEW_YORK) if p.saved else "built in", p.model, p.note]
        for p in found
    )
    return print_table(["Name", "Version", "Saved (New York)", "Model", "Note"], rows)


@app.command()
def show(reference: Reference, as_json: opt.Json = False) -> None:
    """Print a version's text or, with --json, all of it. `save` takes either back."""
    with _library() as library:
        prompt = _one(library, reference)
    if as_json:
        print_json(prompt)
    else:
        say(prompt.text)


@app.command()
def save(
    name: str,
    file: Annotated[
        Path | None,
        Argument(help="The text; or .toml or .json with text, examples, model, output_schema."),
    ] = None,
    text: Annotated[str | None, Option(help="In place of a file.")] = None,
    model: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help='Its model; "" for the default.')
    ] = None,
    note: Annotated[str, Option(help="Why it changed.")] = "",
    as_json: opt.Json = False,
) -> None:
    """Save the next version. What you leave out stays as it was."""
    content = _read_prompt(file) if file else {}
    if text is not None:
        content["text"] = text
    if model is not None:
        content["model"] = model or None
    if not content:
        raise InputError("there is nothing to save: give a file, --text or --model")
    with _library() as library:
        _print_saved(library.history(name), library.save(name, content, note), as_json)


@app.command()
def restore(
    reference: Reference,
    version: Annotated[int | None, Argument(min=0)] = None,
    as_json: opt.Json = False,
) -> None:
    """Make an earlier version the newest. Runs in progress keep their own."""
    from tradewarden.state.prompts import parse_reference

    name, named = parse_reference(reference)
    if (version is None) == (named is None):
        raise InputError(f"say once which version, as in `tradewarden prompts restore {name} 1`")
    with _library() as library:
        _print_saved(library.history(name), library.restore(name, version or named or 0), as_json)


@app.command()
def diff(versions: Versions, as_json: opt.Json = False) -> None:
    """Show what changed between two versions."""
    from tradewarden.research.prompts.library import diff as differences

    with _library() as library:
        old, new = _two(library, versions)
    lines = differences(old, new)
    if as_json:
        return print_json({"old": old.reference, "new": new.reference, "diff": lines})
    return say("\n".join(lines) or f"{old.reference} and {new.reference} are the same.")


@app.command()
def compare(
    versions: Versions,
    cases: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="research.router comes with its own.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="Answers for both versions.")
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="PROVIDER/NAME", help="Also grades each answer.")
    ] = None,
    max_cost_usd: Annotated[float, Option(help="For the whole comparison.")] = 1,
    as_json: opt.Json = False,
) -> None:
    """Score two versions on cases that neither has seen."""
    from tradewarden.app.research import check_limits
    from tradewarden.research.prompts import compare as comparing
    from tradewarden.research.prompts.cases import ROUTER_CASES, read_cases
    from tradewarden.research.prompts.shipped import ROUTER

    check_limits(None, max_cost_usd)
    with _library() as library:
        pair = _two(library, versions)
        if cases is None and pair[0].name != ROUTER:
            raise InputError(
                f"give --cases: a file of inputs for {pair[0].name}, with their checks"
            )
        read = read_cases(cases or ROUTER_CASES)
        found = comparing.compare(
            library, pair, read, model=model, judge=judge, max_cost_usd=max_cost_usd
        )
    if as_json:
        print_json(found)
    else:
        _print_comparison(found)


def _one(library: "Library", reference: str) -> "Prompt":
    from tradewarden.state.prompts import parse_reference

    return library.get(*parse_reference(reference))


def _two(library: "Library", words: list[str]) -> tuple["Prompt", "Prompt"]:
    name = words[0].partition("@")[0]
    named = words if "@" in words[0] else words[1:]
    chosen = [_one(library, f"{name}@{word}" if word.isdecimal() else word) for word in named]
    if len(chosen) < 2:
        chosen = [*chosen, _one(library, name)] if chosen else library.history(name)[-2:]
    if len(chosen) != 2:
        raise InputError(f"this takes two versions; `tradewarden prompts list {name}` shows them")
    return chosen[0], chosen[1]


def _read_prompt(path: Path) -> dict[str, Any]:
    import json
    import tomllib

    from tradewarden.research.prompts.cases import read_text

    text, suffix = read_text(path), path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is YAML; write it as .toml or .json, or the text alone as .txt")
    if suffix not in (".json", ".toml"):
        return {"text": text}
    try:
        fields = json.loads(text) if suffix == ".json" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} must hold one object, with text, examples, model, output_schema")
    from_show = ("name", "version", "note", "saved", "format")
    return {key: value for key, value in fields.items() if key not in from_show}


def _print_saved(before: list["Prompt"], prompt: "Prompt", as_json: bool) -> None:
    if as_json:
        print_json(prompt)
    elif before and before[-1].version == prompt.version:
        say(f"Nothing changed from {prompt.reference}.")
    else:
        say(f"Saved {prompt.reference}.")


def _print_comparison(found: "Comparison") -> None:
    from tradewarden.agents.encoding import shorten
    from tradewarden.report.figures import MISSING, percent, spend

    def share(passed: int | None) -> str:
        return MISSING if passed is None else f"{passed}/{found.cases}"

    print_table(
        ["Version", "Model", "Exact checks", "Judge", "Passed"],
        ([s.prompt, s.model, *map(share, (s.exact, s.judged, s.passed))] for s in found.scores),
    )
    for score in found.scores:
        failures = [(n, answer) for n, answer in enumerate(score.answers, 1) if not answer.passed]
        for number, answer in failures[:10]:
            fault = " ".join(answer.fault.split()) or "the judge failed it"
            say(f"{score.prompt}, case {number}: {shorten(fault, 200)}")
    if judge := found.judge:
        say(
            f"The judge, {judge.model}, agreed with {percent(judge.agreement, 0)} of the known "
            f"answers: it passed {judge.good_passed} of {judge.good} good ones and failed "
            f"{judge.broken_failed} of {judge.broken} broken ones. "
            f"Its scores {'count' if judge.counts else 'do not count'}."
        )
    verdict = (
        f"{found.winner} wins (sign test p = {found.p_value:.3f})"
        if found.winner
        else "It is a tie"
    )
    say(f"{verdict}. The comparison cost {spend(found.cost_usd)}.")
