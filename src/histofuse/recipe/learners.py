"""The kinds of learner. All that differs between them stands behind `LearnerSettings`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import OWN_NETWORKS
from histofuse.errors import OptionError, RecipeError
from histofuse.recipe.settings import Count, Positive, Settings, Training, one_of

if TYPE_CHECKING:
    from histofuse.learning.attention import GatedAttention
    from histofuse.learning.bag_svm import BagSVM
    from histofuse.learning.base import Learner
    from histofuse.learning.pytorch.networks import PixelNetwork
    from histofuse.learning.sklearn_adapter import AdaptedBagClassifier, AdaptedClassifier
    from histofuse.learning.svm import KernelSVM

_OPERATIONS_A_SECOND = 5e10
_OPERATIONS_A_KERNEL_ENTRY = 5000  # in libsvm, with the inner folds
_USUAL_ANN_EPOCHS = 30


class LearnerSettings(Settings):
    takes_pixels: ClassVar[bool] = False  # it trains a network on images, and not on scaled features
    uses_torch: ClassVar[bool] = False  # and so every core
    scales_itself: ClassVar[bool] = False  # features that come with the data reach it as they are
    usual_slope: ClassVar[float] = 1.0  # logits for each unit of its scores, before any evidence

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "Learner":
        """Build the estimator. `hardware` is called only if it matters: looking for a GPU takes time."""
        raise NotImplementedError

    def bag_estimator(self, seed: int) -> "BagSVM | GatedAttention | AdaptedBagClassifier":
        """Build the estimator for bags."""
        raise RecipeError(
            "only an svm or attention learner takes bags. Choose another recipe, or pass --bag none to give each "
            "tile its slide's label."
        )

    def seconds(self, rows: float, width: int) -> float:
        """Forecast the time of one fit to features on a CPU, roughly."""
        raise NotImplementedError

    def working_bytes(self, rows: int) -> int:
        """Estimate the memory of one fit, beside that of its examples."""
        return 0

    @property
    def balances(self) -> bool:
        """Whether it makes the classes equal itself, whatever the weights."""
        return False

    @property
    def pretrained(self) -> list[str]:
        """The encoders that it starts from."""
        return []

    def with_sources(self, rename: Callable[[str], str]) -> Self:
        """Copy it, with those encoders renamed."""
        return self


class Svm(LearnerSettings):
    usual_slope: ClassVar[float] = 2.0

    kind: Literal["svm"] = "svm"
    kernel: Annotated[str, one_of(("rbf", "linear"))] = "rbf"
    loss: Annotated[str, one_of(("hinge", "squared"))] = "hinge"
    C: Positive = 1.0
    gamma: Positive | Literal["scale"] = "scale"
    gamma_factor: Positive = 1.0
    most_exact: Annotated[int, Field(ge=1, le=40_000)] = 8000
    landmarks: Annotated[int, Field(ge=2, le=16_384)] = 2048
    pool_tiles: Annotated[Literal["auto", "mean", "top"], BeforeValidator(lambda given: str(given).strip().lower())] = (
        "auto"
    )

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "KernelSVM":
        from histofuse.learning.svm import KernelSVM

        return KernelSVM(**self.model_dump(exclude={"kind", "pool_tiles"}), seed=seed)

    def bag_estimator(self, seed: int) -> "BagSVM":
        from histofuse.learning.bag_svm import BagSVM

        return BagSVM(self.estimator(seed, Hardware), self.pool_tiles, seed)

    def seconds(self, rows: float, width: int) -> float:
        entries = rows * (rows if rows <= self.most_exact else self.landmarks)
        return entries * (width + _OPERATIONS_A_KERNEL_ENTRY) / _OPERATIONS_A_SECOND

    def working_bytes(self, rows: int) -> int:
        return 20 * rows**2 if rows <= self.most_exact else 4 * rows * self.landmarks


class Ann(LearnerSettings):
    uses_torch: ClassVar[bool] = True

    kind: Literal["ann"] = "ann"
    units: Annotated[int, Field(ge=1, le=8192)] = 10
    layers: Annotated[int, Field(ge=1, le=100)] = 1
    epochs: Count = 200
    patience: Count = 6
    batch: Count = 128
    rate: Positive = 0.003

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "Learner":
        from histofuse.learning.pytorch.networks import Perceptron

        return Perceptron(**self.model_dump(exclude={"kind"}), seed=seed)

    def seconds(self, rows: float, width: int) -> float:
        return (rows * width * (min(rows, width) + 60 * self.units * _USUAL_ANN_EPOCHS) + 1e10) / _OPERATIONS_A_SECOND


class Cnn(Training, LearnerSettings):
    takes_pixels: ClassVar[bool] = True
    uses_torch: ClassVar[bool] = True

    kind: Literal["cnn"] = "cnn"
    network: str
    branches: Annotated[int, Field(ge=1, le=16)] = 1

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "PixelNetwork":
        from histofuse.learning.pytorch.networks import PixelNetwork

        return PixelNetwork(**self.model_dump(exclude={"kind"}), seed=seed, **vars(hardware()))

    @property
    def balances(self) -> bool:
        return self.balance

    @property
    def pretrained(self) -> list[str]:
        return [] if self.network in OWN_NETWORKS else [self.network]

    def with_sources(self, rename: Callable[[str], str]) -> Self:
        return self.model_copy(update={"network": rename(self.network)})


class Attention(LearnerSettings):
    kind: Literal["attention"] = "attention"
    hidden: Annotated[int, Field(ge=2, le=4096)] = 64
    epochs: Count = 20
    batch: Count = 8
    tiles: Count = 512
    rate: Positive = 0.001

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "Learner":
        raise RecipeError("attention learns from bags. Give slides, feature files, or a table and --bag COLUMN.")

    def bag_estimator(self, seed: int) -> "GatedAttention":
        from histofuse.learning.attention import GatedAttention

        return GatedAttention(self.hidden, self.epochs, self.batch, self.tiles, self.rate, seed=seed)


class Estimator(LearnerSettings):
    """A user's scikit-learn classifier. It is code, so no recipe file or model file can hold it."""

    scales_itself: ClassVar[bool] = True

    kind: Literal["estimator"] = "estimator"
    classifier: Any = Field(exclude=True)
    description: str
    weighted: bool  # whether it takes the weights that `equal` asks for

    @model_validator(mode="before")
    @classmethod
    def _comes_from_python(cls, given: Any) -> Any:
        if isinstance(given, dict) and not hasattr(given.get("classifier"), "fit"):
            raise ValueError("a scikit-learn classifier is given in Python, as evaluate(data, learner=classifier).")
        return given

    @classmethod
    def of(cls, classifier: Any) -> Self:
        from sklearn.base import clone, is_classifier

        from histofuse.learning.sklearn_adapter import weight_keyword

        if isinstance(classifier, type) or not (hasattr(classifier, "__sklearn_tags__") and is_classifier(classifier)):
            raise OptionError(
                f"learner is {classifier!r:.60}. Give a scikit-learn classifier, such as LogisticRegression()."
            )
        description = " ".join(repr(classifier).split())
        return cls(classifier=clone(classifier), description=description, weighted=bool(weight_keyword(classifier)))

    @property
    def name(self) -> str:
        """Its class, or that of a pipeline's last step."""
        return type(getattr(self.classifier, "steps", [("", self.classifier)])[-1][1]).__name__

    def estimator(self, seed: int, hardware: Callable[[], Hardware]) -> "AdaptedClassifier":
        from histofuse.learning.sklearn_adapter import AdaptedClassifier

        return AdaptedClassifier(self.classifier, seed)

    def bag_estimator(self, seed: int) -> "AdaptedBagClassifier":
        from histofuse.learning.sklearn_adapter import AdaptedBagClassifier

        return AdaptedBagClassifier(self.estimator(seed, Hardware))
