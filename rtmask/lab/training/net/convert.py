"""Between the torch network and the model that the kernels run."""

import numpy as np
import torch

from rtmask.estimators.interface import Model
from rtmask.estimators.net import CORE_ESTIMATOR, ESTIMATOR
from rtmask.estimators.net.dense import pack, unpack
from rtmask.lab.training.net.network import Network


def to_model(network: Network, whole_band: bool = True) -> Model:
    model = Model.blank(ESTIMATOR if whole_band else CORE_ESTIMATOR)
    for name in model.weights.dtype.names or ():
        layer = network.layers[name]
        arrays = [parameter.detach().cpu().numpy() for parameter in layer.parameters()]
        if isinstance(layer, torch.nn.LSTM):  # Input and recurrent weights, then a bias for each.
            arrays = [np.hstack(arrays[:2]), arrays[2] + arrays[3]]
        pack(model.weights[0][name], *arrays)
    return model


def to_network(model: Model) -> Network:
    """Layers that the model lacks start at random."""
    network = Network()
    for name in model.weights.dtype.names or ():
        layer = network.layers[name]
        matrix, bias = unpack(model.weights[0][name])
        arrays = [matrix, bias]
        if isinstance(layer, torch.nn.LSTM):  # Its positions share one bias.
            arrays = [*np.hsplit(matrix, 2), bias[: len(matrix)], np.zeros(len(matrix), np.float32)]
        for parameter, array in zip(layer.parameters(), arrays, strict=True):
            parameter.data = torch.tensor(array)
    return network
