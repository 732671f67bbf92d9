"""The DenseNet and GLCM paper as a researcher would write it: Pillow, mahotas, timm with a hook, and SVC."""

import sys
from pathlib import Path

import mahotas
import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

network = timm.create_model("densenet201.tv_in1k", pretrained=True).eval()
captured = []
network.features.denseblock4.denselayer14.conv1.register_forward_hook(
    lambda _m, _i, out: captured.append(out.flatten(1))
)
to_tensor = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def features(paths):
    images = [Image.open(path).convert("RGB") for path in paths]
    with torch.no_grad():
        network(torch.stack([to_tensor(image) for image in images]))
    texture = [[mahotas.features.haralick(np.asarray(band)).ravel() for band in image.split()] for image in images]
    return np.hstack([captured.pop().numpy(), np.reshape(texture, (len(images), -1))])


def evaluate(table_path):
    import pandas as pd
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler
    from sklearn.svm import SVC

    table = pd.read_csv(table_path)
    paths = [table_path.parent / name for name in table["path"]]
    X = np.vstack([features(paths[start : start + 8]) for start in range(0, len(paths), 8)])
    model = make_pipeline(MinMaxScaler(), SVC(C=2))
    print(cross_val_score(model, X, table["label"], groups=table["patient"], cv=StratifiedGroupKFold(5)).mean())


given = Path(sys.argv[1])
if given.suffix == ".csv":
    evaluate(given)
else:  # one image, and no SVM to load: that favours this script
    print(features([given]).shape)
