"""The options of a pass over the rows, and those of text files."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from operator import index
from typing import Literal

from fastbn.data.labels import Name
from fastbn.data.schema import ScanSchema, UnknownPolicy
from fastbn.data.sequences.grid import StepOption, parse_step
from fastbn.data.types import ColumnOption, Data, InterventionOption


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class ScanOptions:
    """The arguments that say how rows are read. `fastbn.summarize` documents them."""

    weights: ColumnOption | None = None
    interventions: InterventionOption | None = None
    unknown: UnknownPolicy = "error"
    unobserved: Name | Iterable[Name] | None = None
    sequence: ColumnOption | None = None
    time: ColumnOption | None = None
    step: StepOption | None = None
    group_by: ColumnOption | None = None
    absent_columns: Literal["error", "missing"] = "error"
    batch_id: object = None
    encoding: str | None = None
    threads: int | None = None
    progress: bool | None = False
    """None shows a bar only for a slow iterative fit in a terminal."""

    def __post_init__(self) -> None:
        for name, value in (("unknown", self.unknown), ("absent_columns", self.absent_columns)):
            if value not in ("error", "missing"):
                raise ValueError(f'{name} must be "error" or "missing", not {value!r}.')
        validate_thread_count(self.threads)
        if self.step is not None:
            parse_step(self.step)

    def apply_to(self, schema: ScanSchema) -> ScanSchema:
        """Return `schema` with the options `weights`, `unknown` and `absent_columns`."""
        if self.unknown == "missing":
            schema = schema.with_settings(unknown_as_missing=frozenset(schema.discrete))
        if self.absent_columns == "missing":
            names = frozenset([*schema.discrete, *schema.continuous])
            schema = schema.with_settings(optional_columns=names)
        if self.weights is not None:
            schema, name = schema.with_column("weights", self.weights)
            schema = schema.with_settings(weights=name)
        return schema


def validate_thread_count(threads: int | None) -> None:
    if threads is not None and index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}.")


@dataclass(frozen=True)
class Csv:
    """Options for the CSV files among `data`. None selects the default.

    Parameters
    ----------
    encoding : str, optional
        Any of Python's encodings. By default UTF-8: it is never inferred.
    delimiter : str, optional
        One ASCII character. By default, the one that yields the required columns.
    decimal, thousands : str, optional
        The separators in numbers, by default inferred. `thousands=""` means that there is none.
    missing : str or list of str, optional
        The tokens that mean a missing value in every column, instead of the default ones.
    quote : str, optional
        One character, by default '"'. With "", quotes are ordinary text.
    escape : str, optional
        The character before a quote inside a field. By default such a quote is doubled.
    names : list of str, optional
        The names of all the columns, for a file without a header.
    header : bool, optional
        Whether the file has a header, which `names` then replaces. By default it is detected.
    skip_footer : int, optional
        The number of lines to ignore at the end of each file. By default a footer is an error.

    Examples
    --------
    >>> Csv("survey.csv", encoding="cp1252", missing="-").missing
    ('-',)
    """

    data: Data | None
    encoding: str | None = None
    """By default UTF-8."""
    delimiter: str | None = None
    """By default, the one that splits the header into the required columns."""
    decimal: str | None = None
    """"." or ",". By default, the one that the file's numeric columns use."""
    missing: tuple[str, ...] | None = None
    """The missing-value tokens, in place of the default ones. An empty field is always missing."""
    _: KW_ONLY
    thousands: str | None = None
    """The thousands separator, or "" for none. By default, any that is not `decimal`."""
    quote: str | None = None
    """The quote character, or "" if fields are never quoted. By default a double quote."""
    escape: str | None = None
    """The character before a quote inside a field, or "" (the default) if quotes are doubled."""
    names: tuple[str, ...] | None = None
    """The names of all the columns, in order, for a file that has no header."""
    header: bool | None = None
    """Whether the first row is a header. With `names`, True replaces that header."""
    skip_footer: int | None = None
    """The number of lines to ignore at the end of each file. 0 means that there is no footer."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"encoding must name a text encoding, such as 'cp1252', not {self.encoding!r}."
            ) from None
        self._validate_punctuation()
        if self.missing is not None:
            tokens = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(str(token).strip() for token in tokens))
        if self.names is not None:
            names = () if isinstance(self.names, str) else tuple(map(str, self.names))
            if not names:
                raise ValueError(f"names must be a list of column names, not {self.names!r}.")
            object.__setattr__(self, "names", names)
        if self.header not in (None, True, False):
            raise ValueError(f"header must be True or False, not {self.header!r}.")
        line_count = self.skip_footer
        if line_count is not None and (type(line_count) is not int or line_count < 0):
            raise ValueError(f"skip_footer must be a number of lines, not {line_count!r}.")

    def _validate_punctuation(self) -> None:
        delimiter = self.delimiter
        quote = '"' if self.quote is None else self.quote
        if delimiter is not None and not _is_ascii_character(delimiter):
            raise ValueError(
                f"delimiter must be one ASCII character, such as ';', not {delimiter!r}."
            )
        for option, value in (("quote", quote), ("escape", self.escape)):
            if value and not _is_ascii_character(value):
                raise ValueError(f"{option} must be one ASCII character or '', not {value!r}.")
            if value and value == delimiter:
                raise ValueError(f"delimiter and {option} must differ, but both are {value!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", not {self.decimal!r}.')
        thousands = self.thousands
        if thousands and (len(thousands) > 1 or thousands.isalnum() or thousands in "+-"):
            raise ValueError(f"thousands must be one separator, such as ',', not {thousands!r}.")
        if thousands and thousands == self.decimal:
            raise ValueError(f"decimal and thousands must differ, but both are {thousands!r}.")

    def fill_defaults(self, outer: Csv) -> Csv:
        """Return these options, with those of an enclosing `Csv` in place of each None."""
        return replace(outer, **{name: x for name, x in vars(self).items() if x is not None})


def _is_ascii_character(text: str) -> bool:
    return len(text.encode()) == 1 and text not in "\r\n\0"
