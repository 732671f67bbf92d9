import pytest
from hypothesis import given
from hypothesis import strategies as st

from histofuse.errors import RecipeError
from histofuse.recipe import Recipe, builtin_names, builtin_text, load_recipe
from histofuse.recipe.loading import parse_setting


@pytest.mark.parametrize("name", builtin_names())
def test_a_printed_recipe_loads_as_a_file_and_survives_json(name, tmp_path):
    (tmp_path / f"{name}.toml").write_text("\ufeff" + builtin_text(name), encoding="utf-8", newline="\r\n")
    recipe = load_recipe(name)
    assert load_recipe(tmp_path / f"{name}.toml") == recipe == Recipe.model_validate(recipe.model_dump(mode="json"))
    assert recipe.description


def test_settings_change_add_and_remove():
    recipe = load_recipe(
        "densenet-glcm+learner.gamma=1+features.deep.layers=block4,block6", {"features.texture": "none"}
    )
    assert (recipe.learner.gamma, recipe.learner.C, list(recipe.features)) == (1, 2, ["deep"])
    assert recipe.features["deep"].layers == ("block4", "block6")
    fused = load_recipe("three-channel", {"features.more.descriptor": "hu", "features.texture.scale": "none"})
    assert [(own.descriptor, own.scale) for own in fused.features.values()] == [("glcm1", "none"), ("hu", "range")]


def test_restating_what_holds_changes_nothing(tmp_path):
    (tmp_path / "r.toml").write_text('[features.a]\ndescriptor = "hu"\n[learner]\nC = 50')
    restated = load_recipe(tmp_path / "r.toml", {"learner.kind": "SVM", "features.a.pca": "none", "prepare": "none"})
    assert restated.model_dump(exclude={"name"}) == load_recipe(tmp_path / "r.toml").model_dump(exclude={"name"})


def test_another_kind_replaces_the_old_settings():
    recipe = load_recipe("three-channel", {"learner.kind": "ann", "features.texture.encoder": "resnet50"})
    assert (recipe.learner.units, recipe.features["texture"].encoder) == (10, "resnet50")


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("densnet-glcm", "Did you mean 'densenet-glcm'"),
        ("absent.toml", "cannot read the recipe"),
        ("default+learner.c=3", "learner: there is no setting 'c'. Did you mean 'C'"),
        ("default+extend=accurate", "Did you mean 'extends'"),
        ("three-channel+features.textur.channels=red", "Did you mean 'texture'"),
        ("default+lerner.C=3", "Did you mean 'learner'"),
        (
            "three-channel+features.texture.chanels=red",
            "features.texture: there is no setting 'chanels'. Did you mean 'ch",
        ),
        ("three-channel+features.texture.descriptor=glcm", "Did you mean 'glcm"),
        ("three-channel+features.more.descripter=hu", "Did you mean 'descriptor'"),
        ("three-channel+features.textur=none", "no 'textur' to remove. Did you mean 'texture'"),
        ("default+learner.C=-1", "learner.C: Input should be greater than 0"),
        ("default+learner.C=nan", "learner.C: Input should be"),
        ("default+learner.kind=forest", "svm, ann, cnn or attention"),
        ("default+prepare=macenco", "Did you mean 'macenko'"),
        ("1-cnn+learner.kind=svm", "only a cnn learner"),
    ],
)
def test_refusals_name_the_cause(recipe, words):
    with pytest.raises(RecipeError, match=words):
        load_recipe(recipe)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"extends = 'r.toml'", "extends itself"),
        (b"a = [", "not valid TOML"),
        (b"\xff\xfea\0", "not UTF-8"),
        (b"", "features"),
        (b"#" * 2**21, "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(content, words, tmp_path):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(RecipeError, match=words):
        load_recipe(tmp_path / "r.toml")


KEYS = st.sampled_from(
    ["name", "features", "learner", "kind", "C", "texture", "descriptor", "encoder", "prepare", "augment", "extends"]
)


@given(
    st.lists(KEYS, min_size=1, max_size=3),
    st.text(max_size=12) | st.sampled_from(["none", "[]", "{}", "1", "[[1]]", "{a=1}"]),
)
def test_any_setting_gives_a_recipe_or_a_refusal(keys, value):
    try:
        outcome = load_recipe("three-channel", dict([parse_setting(f"{'.'.join(keys)}={value}")]))
    except RecipeError as error:
        outcome = error
    assert isinstance(outcome, Recipe | RecipeError)
