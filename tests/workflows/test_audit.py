import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import histofuse
from tests.running import write_table


def paths_of(family):
    return sorted(image["path"] for image in family["images"])


def test_the_known_faults_of_breakhis(data, tmp_path):
    histofuse.audit(data / "breakhis", split_files=data / "breakhis-folds", out=tmp_path)
    facts = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))
    pair, *overlapping = facts["duplicates"]
    assert len(overlapping) > 5
    assert not any(family["exact"] or family["crosses"] for family in overlapping)
    assert [path[-29:] for path in paths_of(pair)] == [f"SOB_M_{kind}-14-13412-100-003.png" for kind in ("DC", "LC")]
    assert (pair["exact"], pair["splits"]) == (True, [1, 3, 5])
    assert [(size["height"], size["patients"]) for size in facts["sizes"][1:]] == [(456, ["14-12465"])]
    assert all("14-22549" in split["patients"] for split in facts["splits"])
    assert facts["balance"]["classes"]["benign"] == {"images": 100, "patients": 10}
    assert facts["shortcuts"]["inflation"]["value"] > 0.05


def test_planted_faults_in_renamed_files(data, tmp_path):
    sources = sorted((data / "pcam").rglob("*.tif"))[:240]
    images = [histofuse.read_image(file) for file in sources]
    rows = []

    def save(name, image, number, **options):
        label = number % 2
        Image.fromarray(np.ascontiguousarray(image if label else image[:90])).save(tmp_path / name, **options)
        rows.append((name, label, f"p{number % 12}", "test" if number % 12 < 3 else "train"))

    for number, image in enumerate(images):
        save(f"{number}.png", image, number)
    save("same.tif", images[1], 1)
    save("flipped.png", images[3][:, ::-1], 5)
    save("turned.png", np.rot90(images[5]), 1)
    save("recompressed.jpg", np.rot90(images[7], 3)[::-1], 7, quality=40)
    Image.fromarray(images[9]).save(tmp_path / "relabelled.png")
    rows.append(("relabelled.png", 0, "p9", "test"))
    save("blank.png", np.full_like(images[0], 240), 1)
    save(
        "blurred.png",
        cv2.GaussianBlur(histofuse.read_image(min((data / "breakhis").rglob("*.png")))[:96, :96], (0, 0), 2.5),
        1,
    )
    (tmp_path / "broken.png").write_text("no")
    rows.append(("broken.png", 1, "p1", "test"))

    facts = histofuse.audit(
        write_table(tmp_path / "t.csv", rows, ("path", "label", "patient", "split")), out=tmp_path
    ).facts
    assert {tuple(paths_of(own)): (own["exact"], own["crosses"], own["splits"]) for own in facts["duplicates"]} == {
        ("1.png", "same.tif"): (True, [], []),
        ("3.png", "flipped.png"): (False, ["patients"], []),
        ("5.png", "turned.png"): (False, ["patients"], [1]),
        ("7.png", "recompressed.jpg"): (False, [], []),
        ("115.png", "94.png"): (False, ["labels", "patients"], []),  # two patches of one slide, which overlap
        ("9.png", "relabelled.png"): (True, ["labels"], [1]),
    }
    assert "blank.png" in [own["path"] for own in facts["blank"]]
    assert "blurred.png" in [own["path"] for own in facts["blurred"]]
    assert len(facts["blurred"]) < 6
    assert facts["splits"][0]["patients"] == ["p9"]
    assert facts["shortcuts"]["size"]["value"] > 0.95
    assert facts["data"]["unreadable"][0]["path"] == "broken.png"


def test_patches_that_share_only_a_straight_border_are_not_copies(data):
    assert histofuse.audit(data / "idc").facts["duplicates"] == []


def test_a_second_audit_decodes_nothing(synthetic, empty_cache, monkeypatch):
    first = histofuse.audit(synthetic).facts
    monkeypatch.setattr("histofuse.images.reading.decode_file", lambda _: pytest.fail("decoded again"))
    assert histofuse.audit(synthetic).facts == first


def test_bags_are_audited_as_slides_and_their_copies_as_tiles(synthetic, tmp_path):
    files = sorted(synthetic.rglob("*.png"))
    rows = [(file, file.parts[-3], file.parent.name) for file in files]
    shutil.copy(files[0], tmp_path / "copy.png")
    rows.append(("copy.png", *rows[-1][1:]))
    rows = [(*row, "test" if row[2] == rows[-1][2] else "train") for row in rows]
    table = write_table(tmp_path / "t.csv", rows, ("path", "label", "scan", "split"))
    facts = histofuse.audit(table, bag="scan", out=tmp_path / "out").facts
    slides = len({row[2] for row in rows})
    assert facts["data"]["images"] == sum(own["images"] for own in facts["balance"]["classes"].values()) == slides
    assert facts["splits"] == [{"split": 1, "train": slides - 1, "test": 1, "patients": [], "identical_images": 1}]
    assert [(paths_of(own), own["splits"]) for own in facts["duplicates"]] == [([str(files[0]), "copy.png"], [1])]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "2 identical tiles" in page
    assert "balanced accuracy on 5 folds of slides" in page
    assert "patient accuracy" not in page
