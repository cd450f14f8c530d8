"""How a screen took its samples to be related, whether it was told or the tables showed it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Sampling:
    """What the manifest records of `Relations`. By default, the samples are independent."""

    #: The column, or "rows".
    time: str | None = None
    #: The series that run side by side.
    n_series: int = 0
    #: The column, or several levels of an index joined by commas.
    subject: str | None = None
    n_subjects: int = 0
    kinship: Literal["genotypes", "matrix"] | None = None
    #: The column by which variants on X were adjusted.
    sex: str | None = None
    #: Which of time, subject, kinship and sex no option asked for.
    detected: tuple[str, ...] = ()

    @property
    def relates(self) -> bool:
        return any((self.time, self.subject, self.kinship, self.sex))

    @property
    def description(self) -> str:
        """A line of the summary.

        Examples
        --------
        >>> Sampling(subject="donor", n_subjects=8, detected=("subject",)).description
        "8 subjects by 'donor' (detected)"
        """
        order = "row order" if self.time == "rows" else f"order of {self.time!r}"
        source = "the genotypes" if self.kinship == "genotypes" else "a given matrix"
        subjects = "one subject" if self.n_subjects == 1 else f"{self.n_subjects:,} subjects"
        parts = {
            "subject": f"{subjects} by {self.subject!r}",
            "time": f"{'a' if self.n_series == 1 else f'{self.n_series:,}'} series in {order}",
            "kinship": f"relatives, with kinship from {source}",
            "sex": f"variants on X adjusted for {self.sex!r}",
        }
        return "; ".join(
            text + " (detected)" * (name in self.detected)
            for name, text in parts.items()
            if getattr(self, name)
        )
