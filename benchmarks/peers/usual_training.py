"""1-cnn as the usual PyTorch script: ImageFolder, Pillow transforms and a DataLoader. Prints images a second."""

import sys
import time

import torch
from torch import nn
from torchvision import datasets, transforms

folder, workers = sys.argv[1], int(sys.argv[2])
steps = transforms.Compose([transforms.Resize((50, 50)), transforms.RandomRotation(25), transforms.ToTensor()])
loader = torch.utils.data.DataLoader(
    datasets.ImageFolder(folder, steps), batch_size=32, shuffle=True, num_workers=workers
)
network = nn.Sequential(
    *(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25), nn.Flatten()),
    *(nn.Linear(32 * 23 * 23, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, 1)),
)
optimiser, started, epochs = torch.optim.Adam(network.parameters()), time.perf_counter(), 3
for _ in range(epochs):
    for images, labels in loader:
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(images)[:, 0], labels.float()).backward()
        optimiser.step()
print(epochs * len(loader.dataset) / (time.perf_counter() - started))
