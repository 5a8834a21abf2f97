"""distilgpt2 in plain ttnn, with its real weights. Nothing in it knows about devrun.

    devrun --check-ops -- python docs/examples/distilgpt2.py "The quick brown fox" --tokens 3

It needs the packages huggingface_hub and tokenizers, and downloads 350 MB once.
"""

import argparse

import torch
from safetensors.torch import load_file

import ttnn

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH = 6, 12, 768
TILE = 32


def download():
    """The file of the weights, and the tokenizer."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return hf_hub_download(MODEL, "model.safetensors"), Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))


class Gpt2:
    def __init__(self, device, file):
        weights = {name.removeprefix("transformer."): values for name, values in load_file(file).items()}
        self.device = device
        self.precision = ttnn.WormholeComputeKernelConfig(
            math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=True
        )
        self.weights = {
            name: self.upload(torch.atleast_2d(values), ttnn.ROW_MAJOR_LAYOUT if name[0] == "w" else ttnn.TILE_LAYOUT)
            for name, values in weights.items()
            if not name.endswith(".attn.bias")
        }
        # The logits lie near -60, where bfloat16 has steps of a quarter. This moves them all by the same amount.
        words = weights["wte.weight"]
        self.weights["head"] = self.upload((words - words.mean(0)).T.contiguous())

    def upload(self, values, layout=ttnn.TILE_LAYOUT, dtype=ttnn.bfloat16):
        return ttnn.from_torch(values, dtype=dtype, layout=layout, device=self.device)

    def embed(self, numbers, table):
        indices = self.upload(torch.tensor([numbers], dtype=torch.int32), ttnn.ROW_MAJOR_LAYOUT, ttnn.uint32)
        return ttnn.embedding(indices, self.weights[table], layout=ttnn.TILE_LAYOUT)

    def norm(self, x, name):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return ttnn.layer_norm(x, weight=weight, bias=bias, epsilon=1e-5, compute_kernel_config=self.precision)

    def linear(self, x, name):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return ttnn.linear(x, weight, bias=bias, compute_kernel_config=self.precision)

    def attention(self, x, mask, name):
        mixed = self.linear(x, f"{name}.c_attn")
        query, key, value = ttnn.transformer.split_query_key_value_and_split_heads(mixed, num_heads=HEADS)
        scores = ttnn.matmul(query, key, compute_kernel_config=self.precision)
        scores = scores * (WIDTH // HEADS) ** -0.5
        scores = scores + mask
        shares = ttnn.softmax(scores, dim=-1, numeric_stable=True, compute_kernel_config=self.precision)
        heads = ttnn.matmul(shares, value, compute_kernel_config=self.precision)
        return self.linear(ttnn.transformer.concatenate_heads(heads), f"{name}.c_proj")

    def block(self, x, mask, name):
        x = x + self.attention(self.norm(x, f"{name}.ln_1"), mask, f"{name}.attn")
        hidden = self.linear(self.norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        hidden = ttnn.gelu(hidden, fast_and_approximate_mode=False)
        return x + self.linear(hidden, f"{name}.mlp.c_proj")

    def next_token(self, tokens, layers=LAYERS):
        # Filled up to whole tiles. No token sees those after it, so the filling changes nothing.
        filled = tokens + [0] * (-len(tokens) % TILE)
        mask = self.upload(torch.full((1, 1, len(filled), len(filled)), -1e4).triu(1))
        x = self.embed(filled, "wte.weight") + self.embed(list(range(len(filled))), "wpe.weight")
        for layer in range(layers):
            x = self.block(x, mask, f"h.{layer}")
        last = self.norm(ttnn.slice(x, [0, len(tokens) - 1, 0], [1, len(tokens), WIDTH]), "ln_f")
        logits = ttnn.matmul(last, self.weights["head"])
        best = ttnn.argmax(ttnn.to_layout(logits, ttnn.ROW_MAJOR_LAYOUT), dim=-1)
        return int(ttnn.to_torch(best).flatten()[0])


def main():
    parser = argparse.ArgumentParser(description="Continue a text with distilgpt2.")
    parser.add_argument("text", nargs="?", default="The quick brown fox")
    parser.add_argument("--tokens", type=int, default=3, help="how many to add")
    args = parser.parse_args()
    file, tokenizer = download()
    tokens = tokenizer.encode(args.text).ids
    device = ttnn.open_device(device_id=0)
    try:
        model = Gpt2(device, file)
        for _ in range(args.tokens):
            tokens.append(model.next_token(tokens))
    finally:
        ttnn.close_device(device)
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
