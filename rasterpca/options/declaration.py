"""How an option is declared, and how a class of options becomes a function's signature."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import wraps
from typing import Any, Literal, ParamSpec, Self, TypeVar, get_args, get_origin

from rasterpca.errors import KEYWORDS, OptionError, with_keywords

Arguments = ParamSpec("Arguments")
SomeOptions = TypeVar("SomeOptions", bound="Options")
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Option:
    """What users are told of an option. It goes in a field's type: `Annotated[bool, Option(...)]`.

    `flags` are the keyword with dashes unless given; "" keeps it off the command line.
    `repeats` says what a flag means if it is typed twice. `title` heads its group in --help.
    One that `is_argument` is typed with no flag. An option that `is_recorded` changes the result,
    and so is in a report's command line. A path with an `extension` is a document, not a map layer.
    """

    help: str
    metavar: str = ""
    flags: str | None = None
    repeats: Literal["last", "join", "list", "refuse"] = "last"
    title: str = ""
    is_path: bool = False
    extension: str = ""
    is_argument: bool = False
    is_recorded: bool = True
    kind: Any = None  # the field's type, which `Options` fills in

    @property
    def flag(self) -> str:
        return (self.flags or "").replace("/", " ").partition(" ")[0]

    @property
    def is_switch(self) -> bool:
        return self.kind in (bool, bool | None)

    @property
    def choices(self) -> tuple[str, ...]:
        kinds = (kind for kind in (self.kind, *get_args(self.kind)) if get_origin(kind) is Literal)
        return get_args(next(kinds, None))


class Options:
    """The base of each dataclass of options. It checks the values that have fixed choices.

    `given` are the keywords that the caller gave, even with their default value. A subclass takes
    an inherited option away by declaring it again as `field(default=..., init=False)`.
    """

    given: frozenset[str] = frozenset()
    _own: Mapping[str, Option] = {}

    def __init_subclass__(cls, title: str = "Options") -> None:
        own = {}
        for name, annotation in inspect.get_annotations(cls).items():
            if hasattr(annotation, "__metadata__"):
                kind, option = get_args(annotation)
                flags = f"--{name.replace('_', '-')}" if option.flags is None else option.flags
                own[name] = replace(option, kind=kind, flags=flags, title=option.title or title)
                _record_spellings(name, own[name])
        cls._own = own

    def __post_init__(self) -> None:
        for name, option in self.declared().items():
            setattr(self, name, value := _reusable(getattr(self, name)))
            if option.choices and value not in (*option.choices, getattr(type(self), name)):
                raise OptionError(
                    f"{option.flag} {value} is not one of {', '.join(option.choices)}."
                )

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Its options by keyword, those that can be given by position first."""
        bases = (base for base in reversed(cls.__mro__) if issubclass(base, Options))
        options = {name: option for base in bases for name, option in base._own.items()}
        ordered = sorted(fields(cls), key=lambda field: bool(field.kw_only))  # type: ignore[arg-type]
        return {field.name: options[field.name] for field in ordered if field.init}

    @classmethod
    def arguments(cls) -> dict[str, Option]:
        return {name: option for name, option in cls.declared().items() if option.is_argument}

    @classmethod
    def required(cls) -> set[str]:
        return {field.name for field in fields(cls) if field.default is MISSING}  # type: ignore[arg-type]

    @classmethod
    def of(cls, options: "Options") -> Self:
        """This group alone, from options that include it."""
        return cls(**{name: getattr(options, name) for name in cls.declared()})

    @classmethod
    def check_keywords(cls, keywords: Mapping[str, Any]) -> None:
        names = cls.declared()
        if unknown := sorted(keywords.keys() - names):
            raise OptionError(f"There is no option {unknown[0]!r}. Choose from {', '.join(names)}.")

    @classmethod
    def parse(cls, *arguments: Any, **keywords: Any) -> Self:
        """Like the constructor, but an unknown keyword is an OptionError."""
        cls.check_keywords(keywords)
        options = cls(*arguments, **keywords)
        options.given = frozenset([*list(cls.declared())[: len(arguments)], *keywords])
        return options


def takes(
    options: Callable[Arguments, SomeOptions],
) -> Callable[[Callable[[SomeOptions], Returned]], Callable[Arguments, Returned]]:
    """Make a function of one `options` object into a function of that class's fields.

    Type checkers, editors and `help` all see the fields. The class is kept as `.options`, and the
    docstring's introduction, in which options are named by their flags, as `.introduction`.
    """
    group: Any = options

    def decorate(function: Callable[[SomeOptions], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            return function(group.parse(*arguments, **keywords))

        declared, signature = group.declared(), inspect.signature(group)
        parameters = [
            one.replace(annotation=declared[name].kind)
            for name, one in signature.parameters.items()
        ]
        returned = function.__annotations__["return"]
        vars(call).update(
            __signature__=inspect.Signature(parameters, return_annotation=returned),
            options=group,
            introduction=(inspect.getdoc(function) or "").partition("\n\nReturns\n")[0],
        )
        call.__doc__ = with_parameters(function, group)
        return call

    return decorate


def with_parameters(documented: object, group: type[Options]) -> str:
    """A docstring with a Parameters section for these options, ahead of its other sections."""
    paragraphs = (inspect.getdoc(documented) or "").split("\n\n")
    place = next((n for n, text in enumerate(paragraphs) if "\n---" in text), len(paragraphs))
    lines = ["Parameters", "----------"]
    for name, option in group.declared().items():
        choices = f" : {{{', '.join(map(repr, option.choices))}}}" if option.choices else ""
        lines += [name + choices, textwrap.indent(option.help, "    ")]
    paragraphs.insert(place, "\n".join(lines))
    return with_keywords("\n\n".join(paragraphs))


def _reusable(value: Any) -> Any:
    """Iterators, such as `Path.glob` gives, as lists: a report has to read them again."""
    return list(map(_reusable, value)) if isinstance(value, Iterator | list) else value


def _record_spellings(name: str, option: Option) -> None:
    for flag in (option.flags or "").replace("/", " ").split():
        is_on = not flag.startswith("--no-")
        KEYWORDS[flag] = f"{name}={is_on}" if option.is_switch else name
        KEYWORDS.update({f"{flag} {word}": f'{name}="{word}"' for word in option.choices})
