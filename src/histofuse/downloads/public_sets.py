"""The public data sets that need no login: their official addresses and their terms."""

from dataclasses import dataclass

from histofuse.downloads.transfer import Remote


@dataclass(frozen=True)
class PublicSet:
    title: str
    terms: str
    files: tuple[Remote, ...]
    unpacked_bytes: int  # an estimate, for the check of free space
    record: str | None = None  # a Zenodo record, which gives the files' sizes and sums


_BREAKHIS_TERMS = (
    "For non-commercial research, with credit to Spanhol, Oliveira, Petitjean and Heutte, "
    "'A Dataset for Breast Cancer Histopathological Image Classification' (2016)."
)

PUBLIC_SETS = {
    "breakhis": PublicSet(
        "BreaKHis: 7,909 fields of breast tumours at four magnifications",
        _BREAKHIS_TERMS,
        (
            Remote(
                "https://www.inf.ufpr.br/vri/databases/BreaKHis_v1.tar.gz",
                size=4_273_561_758,
                checksum="sha256:d118014cf8a58f6d1fc4571e55efb523c932c85cfba2fb05627e455fc40bd640",
            ),
        ),
        unpacked_bytes=4_500_000_000,
    ),
    "breakhis-folds": PublicSet(
        "The five official 70/30 splits of BreaKHis",
        _BREAKHIS_TERMS,
        (Remote("https://www.inf.ufpr.br/lesoliveira/download/mkfold.tar.gz"),),
        unpacked_bytes=10_000_000,
    ),
    "pcam": PublicSet(
        "PatchCamelyon: 327,680 patches of lymph nodes",
        "CC0. Credit Veeling et al. (2018), and Camelyon16, from which the patches come.",
        tuple(
            Remote(f"https://zenodo.org/records/2546921/files/camelyonpatch_level_2_split_{part}_{ending}")
            for part in ("train", "valid", "test")
            for ending in ("meta.csv", "y.h5.gz", "x.h5.gz")
        ),
        unpacked_bytes=9_200_000_000,
        record="https://zenodo.org/api/records/2546921",
    ),
    "idc": PublicSet(
        "IDC: patches of breast tissue inside and outside invasive ductal carcinoma",
        "No licence is stated: ask the authors before you redistribute it or use it commercially. "
        "Credit Cruz-Roa et al. (2014), and Janowczyk and Madabhushi (2016).",
        (Remote("https://andrewjanowczyk.com/wp-static/IDC_regular_ps50_idx5.zip"),),
        unpacked_bytes=2_500_000_000,
    ),
}
