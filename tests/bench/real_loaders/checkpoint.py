"""checkpoint.py LAYOUT MODEL FOLDER: saves and loads the weights of a Hugging Face model with PyTorch."""

import sys

import torch
import torch.distributed.checkpoint as distributed
from safetensors.torch import load_file

if __name__ == "__main__":
    layout, model, folder = sys.argv[1:]
    state = {name: tensor.clone() for name, tensor in load_file(f"{model}/model.safetensors").items()}
    if layout == "distributed":
        distributed.save(state, checkpoint_id=folder)
        distributed.load(state, checkpoint_id=folder)
    else:
        torch.save(state, f"{folder}/model.pt")
        torch.load(f"{folder}/model.pt")
