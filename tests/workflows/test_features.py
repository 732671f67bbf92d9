import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import histofuse
from histofuse import ImageFeatures, describe, feature_names, read_image
from histofuse.descriptors import DESCRIPTORS
from histofuse.errors import DataError, OptionError


@pytest.mark.parametrize(("suffix", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_every_descriptor_and_an_encoder_in_one_file(suffix, read, synthetic_files, tiny_encoder, tmp_path):
    asked = [*DESCRIPTORS, "lbp+channels=red", f"{tiny_encoder}+layers=layer4+pooling=flatten"]
    found = histofuse.features(synthetic_files[:3], asked, out=tmp_path / f"f.{suffix}", channels="grey")
    table = read(tmp_path / f"f.{suffix}")
    pd.testing.assert_frame_equal(table, found.table, check_dtype=False)
    for name, descriptor in DESCRIPTORS.items():
        channels = "grey" if descriptor.takes_channels else "rgb"
        expected = describe(read_image(synthetic_files[1]), name, channels=channels)
        np.testing.assert_allclose(table.loc[1, feature_names(name, channels=channels)].astype(float), expected)
    assert table.columns[-1] == "tiny.layer4.flatten.95.1_1"


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ("glmc4", "Did you mean 'glcm4'"),
        (["lbp", "lbp+convention=paper"], "both have a column"),
        ("hu+pca=2", "belongs in a recipe"),
    ],
)
def test_refusals(features, words, synthetic):
    with pytest.raises(OptionError, match=words):
        histofuse.features(synthetic, features)


def test_unreadable_files_stop_it_unless_skipped(synthetic_files, tmp_path):
    (bad := tmp_path / "bad.png").write_text("text")
    with pytest.raises(DataError, match="1 of 2 images cannot be read"):
        histofuse.features([bad, synthetic_files[0]], "apvec")
    found = histofuse.features([bad, synthetic_files[0]], "apvec", skip_unreadable=True)
    assert (found.paths, found.unreadable[0]["path"]) == ([str(synthetic_files[0])], str(bad))
    np.testing.assert_allclose(found.values[0], read_image(synthetic_files[0]).mean(axis=(0, 1)))


def test_the_transformer_takes_paths_arrays_and_a_column(synthetic_files):
    transformer, files = ImageFeatures(["glcm1", "hu"]), synthetic_files[:5]
    expected = [np.r_[describe(image, "glcm1"), describe(image, "hu")] for image in map(read_image, files)]
    for given in (files, np.stack([read_image(file) for file in files]), pd.Series(map(str, files))):
        np.testing.assert_array_equal(transformer.fit_transform(given), expected)
    in_a_table = ColumnTransformer([("image", transformer, ["path"])]).set_output(transform="pandas")
    assert in_a_table.fit_transform(pd.DataFrame({"path": files})).columns[0] == "image__glcm1.red.0_1.autocorrelation"
    with pytest.raises(OptionError, match="uint8"):
        transformer.transform([np.zeros((5, 5, 3))])


def test_the_transformer_in_a_grid_search(synthetic_files):
    pipeline = make_pipeline(ImageFeatures(), StandardScaler(), SVC())
    search = GridSearchCV(pipeline, {"imagefeatures__features": ["hu", "glcm1"]}, cv=GroupKFold(4), error_score="raise")
    search.fit(
        synthetic_files,
        [file.parts[-3] for file in synthetic_files],
        groups=[file.parts[-2] for file in synthetic_files],
    )
    names = search.best_estimator_[:-1].get_feature_names_out()
    assert names.tolist() == feature_names(search.best_params_["imagefeatures__features"])
    assert len(set(search.cv_results_["mean_test_score"])) == 2
