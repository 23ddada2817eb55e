"""Tiny networks in the forms that trainers export."""

import warnings

import torch
from torch import nn

INPUTS, UNITS, ACTIONS = 5, 7, 3


class Mlp(nn.Module):
    def __init__(self, inputs=INPUTS, outputs=ACTIONS):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, UNITS), nn.ELU(), nn.Linear(UNITS, outputs))

    def forward(self, obs):
        return self.layers(obs)


class HiddenOne(Mlp):
    """Fails on a batch."""

    def forward(self, obs):
        return self.layers(obs.reshape(1, 5))


class Mixing(Mlp):
    """Runs on a batch, and gives wrong answers."""

    def forward(self, obs):
        return self.layers(obs / obs.norm())


class Noisy(Mlp):
    def forward(self, obs):
        return self.layers(obs + torch.randn_like(obs))


class Lstm(nn.Module):
    """Its memory is in its arguments."""

    def __init__(self, inputs=INPUTS, outputs=ACTIONS):
        super().__init__()
        self.cell, self.head = nn.LSTM(inputs, UNITS, 2), nn.Linear(UNITS, outputs)

    def forward(self, obs, h, c):
        out, (h, c) = self.cell(obs.unsqueeze(0), (h, c))
        return self.head(out.squeeze(0)), h, c


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRU(INPUTS, UNITS, 2), nn.Linear(UNITS, ACTIONS)

    def forward(self, obs, h):
        out, h = self.cell(obs.unsqueeze(0), h)
        return self.head(out.squeeze(0)), h


class Buffered(nn.Module):
    """Its memory is in buffers, for a batch of 1."""

    def __init__(self, *sizes):
        super().__init__()
        self.inner = Lstm(*sizes)
        self.register_buffer("hidden_state", torch.zeros(2, 1, UNITS))
        self.register_buffer("cell_state", torch.zeros(2, 1, UNITS))

    def forward(self, obs):
        actions, h, c = self.inner(obs, self.hidden_state, self.cell_state)
        self.hidden_state[:] = h
        self.cell_state[:] = c
        return actions

    @torch.jit.export
    def reset_memory(self):
        self.hidden_state[:] = 0.0
        self.cell_state[:] = 0.0


class Counting(Mlp):
    """Its memory is a number and a list."""

    past: list[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.steps, self.past = 0, [torch.zeros(1, INPUTS)]

    def forward(self, obs):
        self.steps += 1
        self.past.append(obs)
        return self.layers(obs + self.past[-2]) * self.steps


class Latching(Mlp):
    """Writes to its memory only after an observation that no trial run would show it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("alarm", torch.zeros(1, 1))

    def forward(self, obs):
        if obs.max() > 50:
            self.alarm[0].add_(1.0)
        return self.layers(obs) + self.alarm


def seeded(kind, *arguments):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return kind(*arguments).eval()


def save_onnx(module, path, inputs=None, outputs=("actions",)):
    """With the batch fixed at 1."""
    inputs = inputs or {"obs": torch.zeros(1, INPUTS)}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=17,
            dynamo=False,
        )
    return path


def save_script(module, path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(module).save(str(path))
    return path
