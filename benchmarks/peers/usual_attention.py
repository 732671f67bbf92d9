"""Attention MIL as a researcher would write it: PyTorch, CLAM's small layers, one bag a step, and 20 epochs.

Usage: python usual_attention.py TABLE.csv, whose columns are path (to an .h5 file of `features`), label and patient.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn

EPOCHS = 20


class GatedAttention(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.embedding = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.25))
        self.content = nn.Sequential(nn.Linear(512, 256), nn.Tanh())
        self.gate = nn.Sequential(nn.Linear(512, 256), nn.Sigmoid())
        self.attention = nn.Linear(256, 1)
        self.head = nn.Linear(512, classes)

    def forward(self, tiles):
        hidden = self.embedding(tiles)
        attention = self.attention(self.content(hidden) * self.gate(hidden)).softmax(dim=0)
        return self.head(attention.T @ hidden)


def read(path):
    with h5py.File(path) as file:
        return torch.from_numpy(file["features"][:]).float()


def evaluate(table_path):
    table = pd.read_csv(table_path)
    paths = [table_path.parent / name for name in table["path"]]
    targets, classes = pd.factorize(table["label"], sort=True)
    probabilities = np.zeros((len(table), len(classes)))
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    for train, test in StratifiedGroupKFold(5, shuffle=True, random_state=0).split(paths, targets, table["patient"]):
        network = GatedAttention(read(paths[0]).shape[1], len(classes))
        optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-5)
        class_weights = len(train) / (len(classes) * np.bincount(targets[train]))
        for _ in range(EPOCHS):
            for bag in random.permutation(train):
                loss = nn.functional.cross_entropy(network(read(paths[bag])), torch.tensor([targets[bag]]))
                optimiser.zero_grad()
                (class_weights[targets[bag]] * loss).backward()
                optimiser.step()
        network.eval()
        with torch.no_grad():
            for bag in test:
                probabilities[bag] = network(read(paths[bag])).softmax(dim=1)[0].numpy()
    return roc_auc_score(np.eye(len(classes))[targets], probabilities)


print(f"{evaluate(Path(sys.argv[1])):.4f}")
