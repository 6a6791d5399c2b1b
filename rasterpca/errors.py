"""The errors a user can cause. Each message is one line: the file, the value, the remedy."""

import re

# How Python spells each flag: "--fill-gaps" is "fill_gaps=True". Declaring an option adds it here.
KEYWORDS: dict[str, str] = {}
_FLAG = re.compile(
    r"(?<![^\s(])(--?[a-z][a-z-]*)(?![\w/]|\.\w)( -?\d[\d.e+-]*\b(?![%-]|,\d)| \w+)?"
)


def with_keywords(text: str) -> str:
    """The text with each command-line flag spelled as its Python keyword."""

    def spelled(match: re.Match[str]) -> str:
        flag, word = match[1], match[2] or ""
        if flag in KEYWORDS and re.fullmatch(r" -?\d[\d.e+-]*", word):
            return f"{KEYWORDS[flag]}={word[1:]}"
        return KEYWORDS.get(match[0]) or KEYWORDS.get(flag, flag) + word

    return _FLAG.sub(spelled, text)


class RasterPCAError(Exception):
    """The base of every error that rasterpca raises on purpose.

    `message` names options by their flags, for the command line. `str` names their keywords.
    """

    @property
    def message(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


class OptionError(RasterPCAError, ValueError):
    """An option is wrong, whatever the data."""


class InputError(RasterPCAError):
    """An input cannot be read, or cannot be analysed as asked."""


class OutputError(RasterPCAError):
    """A result cannot be written. What was there before is unchanged."""


class ClusterError(RasterPCAError):
    """A dask cluster cannot be reached, or failed."""


class ModelError(RasterPCAError):
    """A model is missing, damaged, or does not fit the data it is given."""


class NotFittedError(ModelError, AttributeError):
    """A PCA was used before `fit`. As an AttributeError, it lets `hasattr` tell the same."""


class TableError(InputError, ValueError):
    """A table of samples by bands cannot be used. scikit-learn expects a ValueError."""
