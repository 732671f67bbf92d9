"""What a recipe may say. Saved models hold recipes, so a default here must not change its meaning."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from histofuse.descriptors import CHANNELS, CONVENTIONS, DESCRIPTORS
from histofuse.encoders.pooling import POOLINGS
from histofuse.errors import suggestion
from histofuse.images.steps import STEPS

BLOCK_KINDS = ("descriptor", "encoder", "pixels")


def _one_of(known: Iterable[str]) -> AfterValidator:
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

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                known = [*cls.model_fields, *["extends"] * (cls is Recipe)]
                raise ValueError(f"there is no setting '{key}'. {suggestion(key, known)}")
        return given


class Training(Settings):
    """How a network learns from pixels. The defaults are those of fine-tuning."""

    epochs: Count = 6
    patience: Count | None = None
    batch: Annotated[int, Field(ge=2, le=4096)] = 10
    optimiser: Annotated[str, _one_of(("sgd", "adam"))] = "sgd"
    rate: Positive = 1e-4
    rotation: Annotated[float, Field(ge=0, le=180)] = 0
    balance: bool = False


class Scaled(Settings):
    scale: Annotated[str, _one_of(("range", "standard", "none"))] = "range"
    pca: Count | None = None
    weight: Positive | None = None


class DescriptorBlock(Scaled):
    descriptor: Annotated[str, _one_of(DESCRIPTORS)]
    channels: Annotated[str, _one_of(CHANNELS)] = "rgb"
    convention: Annotated[str, _one_of(CONVENTIONS)] = "standard"

    @model_validator(mode="after")
    def _channels_can_be_chosen(self) -> Self:
        if self.channels != "rgb" and not DESCRIPTORS[self.descriptor].takes_channels:
            raise ValueError(f"{self.descriptor} chooses its own channels. Leave channels out.")
        return self


class EncoderBlock(Scaled):
    encoder: Annotated[str, Field(min_length=1)]
    architecture: str | None = None
    layers: Annotated[tuple[str, ...], Listed] = ()
    pooling: Annotated[tuple[Annotated[str, _one_of(POOLINGS)], ...], Listed, Field(min_length=1)] = ("mean",)
    size: Side | None = None
    most_zoom: Positive | None = None
    size_step: Annotated[int, Field(ge=1, le=64)] = 32
    turns: Literal[1, 2, 4, 8] = 1
    finetune: Training | None = None

    @model_validator(mode="after")
    def _zoom_has_a_size(self) -> Self:
        if self.most_zoom and not self.size:
            raise ValueError("most_zoom lowers `size` for small images. Give a size too.")
        return self


class PixelBlock(Settings):
    pixels: Side


class Svm(Settings):
    kind: Literal["svm"] = "svm"
    kernel: Annotated[str, _one_of(("rbf", "linear"))] = "rbf"
    loss: Annotated[str, _one_of(("hinge", "squared"))] = "hinge"
    C: Positive = 1.0
    gamma: Positive | Literal["scale"] = "scale"
    gamma_factor: Positive = 1.0
    most_exact: Annotated[int, Field(ge=1, le=40_000)] = 8000
    landmarks: Annotated[int, Field(ge=2, le=16_384)] = 2048


class Ann(Settings):
    kind: Literal["ann"] = "ann"
    units: Annotated[int, Field(ge=1, le=8192)] = 10
    layers: Annotated[int, Field(ge=1, le=100)] = 1
    epochs: Count = 200
    patience: Count = 6
    batch: Count = 128
    rate: Positive = 0.003


class Cnn(Training):
    kind: Literal["cnn"] = "cnn"
    network: str
    branches: Annotated[int, Field(ge=1, le=16)] = 1


class Augment(Settings):
    """How many times each training image of a class is seen, itself included."""

    negative: Annotated[int, Field(ge=1, le=32)] = 1
    positive: Annotated[int, Field(ge=1, le=32)] = 1


def _block_kind(given: Any) -> str | None:
    keys = given if isinstance(given, dict) else getattr(type(given), "model_fields", ())
    # A misspelt key still picks its kind, whose own check then offers the right spelling.
    return next(
        (f"<{kind}>" for least in (1, 0.75) for kind in BLOCK_KINDS if get_close_matches(kind, keys, 1, least)), None
    )


def learner_kind(given: Any) -> str:
    return str(given.get("kind", "svm") if isinstance(given, dict) else getattr(given, "kind", None)).strip().lower()


FeatureBlock = Annotated[
    Annotated[DescriptorBlock, Tag("<descriptor>")]
    | Annotated[EncoderBlock, Tag("<encoder>")]
    | Annotated[PixelBlock, Tag("<pixels>")],
    Discriminator(
        _block_kind,
        custom_error_type="block",
        custom_error_message="a block is a table [features.NAME] with a descriptor, an encoder or pixels.",
    ),
]
AnyLearner = Annotated[
    Annotated[Svm, Tag("<svm>")] | Annotated[Ann, Tag("<ann>")] | Annotated[Cnn, Tag("<cnn>")],
    Discriminator(
        lambda given: f"<{learner_kind(given)}>",
        custom_error_type="kind",
        custom_error_message="its kind is svm, ann or cnn.",
    ),
]


class Recipe(Settings):
    name: str
    description: str = ""
    prepare: Annotated[tuple[Annotated[str, _one_of(STEPS)], ...], Listed, Field(max_length=16)] = ()
    features: Annotated[dict[str, FeatureBlock], Field(min_length=1, max_length=32)]
    learner: AnyLearner = Svm()
    augment: Augment = Augment()
    equal: Annotated[str, _one_of(("images", "classes", "patients"))] = "images"
    boundary: Annotated[str, _one_of(("learner", "calibrated"))] = "learner"
    error_rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    two_stage: bool = False

    @property
    def encoders(self) -> list[str]:
        names = [block.encoder for block in self.features.values() if isinstance(block, EncoderBlock)]
        return [*names, self.learner.network] if isinstance(self.learner, Cnn) else names

    @property
    def runs_a_network(self) -> bool:
        """On pixels, where a GPU or a lower precision can help."""
        return not all(isinstance(block, DescriptorBlock) for block in self.features.values())

    @model_validator(mode="after")
    def _pixels_go_to_a_cnn(self) -> Self:
        pixels = [isinstance(block, PixelBlock) for block in self.features.values()]
        if isinstance(self.learner, Cnn):
            if pixels != [True]:
                raise ValueError("a cnn learner takes one block, such as [features.image] with pixels = 224.")
            if self.augment != Augment():
                raise ValueError("a cnn augments as it trains. Use learner.rotation and learner.balance.")
        elif any(pixels):
            raise ValueError("only a cnn learner takes a block of pixels. Use a descriptor or an encoder.")
        return self


SETTING_NAMES = {
    name for table in (Recipe, DescriptorBlock, EncoderBlock, Svm, Ann, Cnn) for name in table.model_fields
}
