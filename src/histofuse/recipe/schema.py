"""What a recipe may say. Saved models hold recipes, so a default here must not change its meaning."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from histofuse.descriptors import CHANNELS, CONVENTIONS, DESCRIPTORS
from histofuse.encoders.pooling import POOLINGS
from histofuse.images.steps import STEPS
from histofuse.recipe.learners import Ann, Attention, Cnn, Estimator, Svm
from histofuse.recipe.settings import Count, Listed, Positive, Settings, Side, Training, one_of

BLOCK_KINDS = ("descriptor", "encoder", "pixels", "given")


class Scaled(Settings):
    scale: Annotated[str, one_of(("range", "standard", "none"))] = "range"
    pca: Count | None = None
    weight: Positive | None = None


class DescriptorBlock(Scaled):
    descriptor: Annotated[str, one_of(DESCRIPTORS)]
    channels: Annotated[str, one_of(CHANNELS)] = "rgb"
    convention: Annotated[str, one_of(CONVENTIONS)] = "standard"

    @model_validator(mode="after")
    def _channels_can_be_chosen(self) -> Self:
        if self.channels != "rgb" and not DESCRIPTORS[self.descriptor].takes_channels:
            raise ValueError(f"{self.descriptor} chooses its own channels. Leave channels out.")
        return self


class EncoderBlock(Scaled):
    encoder: Annotated[str, Field(min_length=1)]
    architecture: str | None = None
    layers: Annotated[tuple[str, ...], Listed] = ()
    pooling: Annotated[tuple[Annotated[str, one_of(POOLINGS)], ...], Listed, Field(min_length=1)] = ("mean",)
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


class GivenBlock(Scaled):
    """Stands in for a recipe's blocks where the data brings its own features. `given` names their encoder."""

    given: str
    width: Count


class PixelBlock(Settings):
    pixels: Side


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
    | Annotated[PixelBlock, Tag("<pixels>")]
    | Annotated[GivenBlock, Tag("<given>")],
    Discriminator(
        _block_kind,
        custom_error_type="block",
        custom_error_message="a block is a table [features.NAME] with a descriptor, an encoder or pixels.",
    ),
]
AnyLearner = Annotated[
    Annotated[Svm, Tag("<svm>")]
    | Annotated[Ann, Tag("<ann>")]
    | Annotated[Cnn, Tag("<cnn>")]
    | Annotated[Attention, Tag("<attention>")]
    | Annotated[Estimator, Tag("<estimator>")],
    Discriminator(
        lambda given: f"<{learner_kind(given)}>",
        custom_error_type="kind",
        custom_error_message="its kind is svm, ann, cnn or attention.",
    ),
]


class Recipe(Settings):
    """A method, from `load_recipe`: `prepare` steps, then `features` blocks, then a `learner`. It cannot be changed.

    Examples
    --------
    >>> list(histofuse.load_recipe("default").features)
    ['deep', 'colour']
    """

    directives: ClassVar[tuple[str, ...]] = ("extends",)

    name: str
    description: str = ""
    prepare: Annotated[tuple[Annotated[str, one_of(STEPS)], ...], Listed, Field(max_length=16)] = ()
    features: Annotated[dict[str, FeatureBlock], Field(min_length=1, max_length=32)]
    learner: AnyLearner = Svm()
    augment: Augment = Augment()
    equal: Annotated[str, one_of(("images", "classes", "patients"))] = "images"
    boundary: Annotated[str, one_of(("learner", "calibrated"))] = "learner"
    error_rate: Annotated[float, Field(gt=0, lt=1)] = 0.1
    two_stage: bool = False
    context: bool = False

    @property
    def encoders(self) -> list[str]:
        names = [block.encoder for block in self.features.values() if isinstance(block, EncoderBlock)]
        return names + self.learner.pretrained

    @property
    def fine_tunes(self) -> bool:
        return any(isinstance(block, EncoderBlock) and block.finetune for block in self.features.values())

    @property
    def runs_a_network(self) -> bool:
        """On pixels, where a GPU or a lower precision can help."""
        return any(isinstance(block, EncoderBlock | PixelBlock) for block in self.features.values())

    @model_validator(mode="after")
    def _pixels_go_to_a_cnn(self) -> Self:
        pixels = [isinstance(block, PixelBlock) for block in self.features.values()]
        if self.learner.takes_pixels:
            if pixels != [True]:
                raise ValueError("a cnn learner takes one block, such as [features.image] with pixels = 224.")
            if self.augment != Augment():
                raise ValueError("a cnn augments as it trains. Use learner.rotation and learner.balance.")
        elif any(pixels):
            raise ValueError("only a cnn learner takes a block of pixels. Use a descriptor or an encoder.")
        return self


SETTING_NAMES = {
    name for table in (Recipe, DescriptorBlock, EncoderBlock, Svm, Ann, Cnn, Attention) for name in table.model_fields
}
