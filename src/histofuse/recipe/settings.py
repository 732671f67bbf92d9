"""The kinds of value in a recipe, and a table of settings that refuses unknown keys."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from histofuse.errors import suggestion


def one_of(known: Iterable[str]) -> AfterValidator:
    def check(given: str) -> str:
        if (name := given.strip().lower()) not in known:
            raise ValueError(f"'{given}' is unknown. {suggestion(given, known)}")
        return name

    return AfterValidator(check)


def _listed(given: Any) -> Any:
    return [part.strip() for part in given.split(",") if part.strip()] if isinstance(given, str) else given


Listed = BeforeValidator(_listed)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Side = Annotated[int, Field(ge=16, le=2048)]
Count = Annotated[int, Field(ge=1, le=100_000)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
    directives: ClassVar[tuple[str, ...]] = ()  # keys that loading has already followed

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(
                    f"there is no setting '{key}'. {suggestion(key, [*cls.model_fields, *cls.directives])}"
                )
        return given


class Training(Settings):
    """How a network learns from pixels. The defaults are those of fine-tuning."""

    epochs: Count = 6
    patience: Count | None = None
    batch: Annotated[int, Field(ge=2, le=4096)] = 10
    optimiser: Annotated[str, one_of(("sgd", "adam"))] = "sgd"
    rate: Positive = 1e-4
    rotation: Annotated[float, Field(ge=0, le=180)] = 0
    balance: bool = False
