"""Settings that say which samples and variables a screen reads."""

import codecs
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from hsicscreen.files import location
from hsicscreen.settings.base import Group, Names

#: Settings that hold a table: a path, or in Python also a frame, an array or an AnnData.
TABLE_SETTINGS = ("against", "samples", "kinship", "annotations", "sets")
#: What --time takes for the table's own order, and --kinship to have it computed.
ROWS, GENOTYPES = "rows", "genotypes"
#: These would be wrong for any table but the one that they were given for.
_FIRST_TABLE_ONLY = ("layer", "skip_lines", "header", "separator")
#: What --against-layout and the like may set.
_LAYOUT_SETTINGS = (
    *_FIRST_TABLE_ONLY,
    *("sheet", "skip_columns", "keep_samples", "id_column", "decimal", "encoding"),
)


def _read_list(value: Any) -> Any:
    if not (isinstance(value, str) and value.startswith("@")):
        return value
    try:
        lines = location(value[1:]).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise ValueError(f"cannot read that list ({error.strerror or error})") from None
    if not (names := [line.strip() for line in lines if line.strip()]):
        raise ValueError("that list is empty")
    return names


#: Names and patterns such as MT-*, or @FILE for a file with one on each line. The file is read at
#: once, so that a resumed screen notices a change in it.
Patterns = Annotated[Names, BeforeValidator(_read_list)]


def _as_range(span: str) -> range:
    first, _, last = span.partition("-")
    return range(int(first), int(last or first) + 1)


def _as_layout(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        pairs = value if isinstance(value, list | tuple) else [value]
        value = dict(str(pair).partition("=")[::2] for pair in pairs)
    layout = {str(name).lstrip("-").replace("-", "_"): given for name, given in value.items()}
    if "" in layout.values() or not layout.keys() <= {*_LAYOUT_SETTINGS}:
        names = ", ".join(_LAYOUT_SETTINGS).replace("_", "-")
        raise ValueError(f"give OPTION=VALUE, where the option is one of {names}")
    try:
        return Reading(**layout).model_dump(mode="json", include={*layout})
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


#: Layout options for one table: a dict, or OPTION=VALUE once or in a list.
LayoutOptions = Annotated[dict[str, Any], BeforeValidator(_as_layout)]


def _as_conditions(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): values for name, values in value.items()}
    given = value if isinstance(value, list | tuple) else filter(None, [value])
    pairs = [(name.strip(), values) for name, _, values in (str(k).partition("=") for k in given)]
    if len(dict(pairs)) < len(pairs):
        raise ValueError("name each column once, with all its values: NAME=A,B")
    return dict(pairs)


def _check_conditions(conditions: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    if not all(name and values and name[-1] not in "!<>" for name, values in conditions.items()):
        raise ValueError("give a column and the values to keep: NAME=A,B")
    return conditions


#: The values to keep, by column: a dict, or NAME=A,B once or in a list.
Conditions = Annotated[
    dict[str, Names], BeforeValidator(_as_conditions), AfterValidator(_check_conditions)
]


class Reading(Group):
    """Input"""

    against: Any = Field(None, description="Test every variable against this second table.")
    target: Patterns = Field((), description="Test every variable against these named ones.")
    variables_in: Literal["columns", "rows"] = Field(
        "columns", description="Orientation of the tables."
    )
    against_variables_in: Literal["columns", "rows"] | None = Field(
        None, description="Orientation of the second table, if it differs."
    )
    id_column: str | None = Field(None, description="The column of sample IDs; found if not given.")
    samples: Any = Field(None, description="A row per sample, holding strata and covariates.")
    keep_samples: Patterns = Field((), description="Only these samples: IDs, patterns or @FILE.")
    where: Conditions = Field({}, description="Only samples with these values. Repeatable.")
    annotations: Any = Field(None, description="A row per variable: its label, place and more.")
    sets: Any = Field(None, description="Sets of columns to test as one: GMT, or two columns.")
    strata: Names = Field((), description="Compare samples only within these columns' groups.")
    covariates: Patterns = Field((), description="Columns whose effect is removed before testing.")
    time: str | None = Field(None, description="The samples are a series in this order, or `rows`.")
    subject: str | None = Field(None, description="Samples that share this come from one subject.")
    kinship: Any = Field(None, description="A matrix of relatedness, or `genotypes` to compute it.")
    independent_samples: bool = Field(
        False, description="Take the samples as exchangeable, whatever the table suggests."
    )
    min_samples: int = Field(10, ge=4, description="Pairs that share fewer samples are untested.")

    categorical: Patterns = Field((), description="Read these variables as categories.")
    numeric: Patterns = Field((), description="Read these as numbers, and their words as missing.")
    missing: Names = Field((), description="More spellings of a missing value, such as -999.")
    missingness: bool = Field(
        False, description="For each variable with gaps, also screen NAME:missing."
    )

    include: Patterns = Field((), description="Only these: names, patterns, @FILE or a flag.")
    exclude: Patterns = Field((), description="Not these: names, patterns, @FILE or a flag.")
    max_missing: float | None = Field(
        None, ge=0, le=1, description="Leave out variables with a larger share of gaps."
    )
    min_nonzero: int | None = Field(
        None, ge=1, description="Leave out variables with fewer non-zero values."
    )
    min_maf: float | None = Field(
        None, gt=0, le=0.5, description="Leave out genotypes with a rarer minor allele."
    )
    most_variable: int | None = Field(
        None, ge=1, description="Keep this many numeric variables, those of largest variance."
    )

    layer: str | None = Field(None, description="The AnnData layer, or raw; by default X.")
    gene_names: Literal["id", "symbol"] = Field("id", description="What names a gene of 10x data.")
    feature_types: Names = Field(
        (), description="The features of 10x data to read; by default Gene Expression."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook; found if not given.")
    skip_columns: Patterns = Field((), description="Annotation columns, with variables in rows.")
    skip_lines: Names = Field((), description="Lines of the first table to ignore: 1-68,70.")
    header: Literal["auto", "yes", "no"] = Field(
        "auto", description="Whether the first table starts with a row of names."
    )
    separator: Literal["auto", "comma", "tab", "semicolon", "pipe", "spaces"] = Field(
        "auto", description="What separates the fields of the first table."
    )
    decimal: Literal["auto", "point", "comma"] = Field(
        "auto", description="The decimal mark, where a file holds only the likes of 1,234."
    )
    encoding: str | None = Field(
        None, description="The encoding of text that is not UTF-8, such as cp1251."
    )
    against_layout: LayoutOptions = Field(
        {}, description="A layout option for the second table, such as header=no. Repeatable."
    )
    samples_layout: LayoutOptions = Field(
        {}, description="A layout option for the sample sheet, such as skip-lines=2. Repeatable."
    )
    annotations_layout: LayoutOptions = Field(
        {}, description="A layout option for the annotations, such as header=no. Repeatable."
    )
    sets_layout: LayoutOptions = Field(
        {}, description="A layout option for the sets, such as sheet=pathways. Repeatable."
    )

    def for_table(self, role: str) -> Self:
        """The settings by which the "table", "against" or "samples" is read."""
        if role == "table":
            return self
        own = Reading(**self.layout_of(role))
        names = {*_FIRST_TABLE_ONLY, *own.model_fields_set}
        return self.model_copy(update={name: getattr(own, name) for name in names})

    def layout_of(self, role: str) -> dict[str, Any]:
        return getattr(self, f"{role}_layout", {})

    @property
    def tables(self) -> dict[str, Any]:
        """The tables that were given besides the first, by role."""
        given = {role: getattr(self, role) for role in TABLE_SETTINGS}
        if self.computes_kinship:
            del given["kinship"]
        return {role: table for role, table in given.items() if table is not None}

    def without_tables(self) -> Self:
        """These settings, cheap to send where the other tables are of no use."""
        return self.model_copy(update=dict.fromkeys(self.tables))

    @property
    def computes_kinship(self) -> bool:
        return isinstance(self.kinship, str) and self.kinship == GENOTYPES

    @property
    def relating(self) -> list[str]:
        """Which of time, subject and kinship are set."""
        return [name for name in ("time", "subject", "kinship") if getattr(self, name) is not None]

    @property
    def group_names(self) -> list[str]:
        """The columns that are asked for as labels of groups of samples."""
        return [*self.strata, *filter(None, [self.subject])]

    @property
    def design_names(self) -> list[str]:
        """The columns that are asked for to describe the samples."""
        return [*self.group_names, *self.covariates, *filter(None, [self.time])]

    @property
    def skipped_lines(self) -> list[range]:
        return list(map(_as_range, self.skip_lines))

    @field_validator("time", "subject", mode="before")
    @classmethod
    def _as_one_name(cls, name: Any) -> Any:
        """The columns of an array go by their numbers."""
        return str(name) if type(name) is int else None if str(name) == "" else name

    @field_validator("annotations")
    @classmethod
    def _as_labels(cls, given: Any) -> Any:
        """A dict of text holds a label for each name, where others hold columns."""
        is_text = isinstance(given, dict) and all(isinstance(v, str) for v in given.values())
        return {"name": [*map(str, given)], "label": [*given.values()]} if is_text else given

    @field_validator("sets")
    @classmethod
    def _as_entries(cls, given: Any) -> Any:
        """A dict of each set's members becomes a list of sets and members."""
        if not isinstance(given, Mapping):
            return given
        entries = []
        for name, members in given.items():
            is_one = isinstance(members, str) or not isinstance(members, Iterable)
            own = sorted(map(str, [members] if is_one else members)) or [""]
            entries += [(str(name), member) for member in own]
        return entries

    @field_validator("skip_lines")
    @classmethod
    def _check_lines(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"0*[1-9]\d*(-\d+)?", span) and _as_range(span) for span in lines):
            raise ValueError("give line numbers from 1, or ranges of them, such as 1-68,70")
        return lines

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")  # Fails for the likes of base64, which are not for text.
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError("no such encoding") from None


def names_a_file(options: dict[str, Any]) -> bool:
    """Whether they hold a table, or text where a list belongs, which may be @FILE."""
    lists = {name for name, field in Reading.model_fields.items() if field.default in ((), {})}
    return any(
        (name in TABLE_SETTINGS and value not in (None, GENOTYPES))
        or (name in lists and isinstance(value, str))
        or (name.endswith("_layout") and (not isinstance(value, dict) or names_a_file(value)))
        for name, value in options.items()
    )
