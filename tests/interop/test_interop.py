"""Import and export against the real PyTorch and onnxruntime. `MLP_BINARY` names the command."""

import io
import itertools
import json
import os
import subprocess
from collections import OrderedDict
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pandas
import pytest
import torch
from safetensors.torch import load_file, save_file
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier, MLPRegressor
from torch import nn

MLP = Path(os.environ.get("MLP_BINARY", Path(__file__).parents[2] / "target/release/mlp")).resolve()


class Sine(nn.Module):
    def __init__(self, frequency=None):
        super().__init__()
        self.frequency = frequency

    def forward(self, z):
        return torch.sin(self.frequency * z if self.frequency else z)


ACTIVATIONS = {
    "identity": nn.Identity,
    "relu": nn.ReLU,
    "leaky-relu": nn.LeakyReLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "sine": Sine,
}
X = numpy.random.default_rng(0).normal(size=(40, 6)).astype("float32")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    numpy.save("x.npy", X)
    numpy.save("y.npy", numpy.arange(40) % 3)


def mlp(line, status=0):
    done = subprocess.run([MLP, *line.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def predicted(line):
    return pandas.read_csv(io.StringIO(mlp(f"predict {line}")), keep_default_na=False)


def assert_close(actual, expected):
    actual, expected = numpy.asarray(actual, float), numpy.asarray(expected, float)
    assert actual.shape == expected.shape
    assert numpy.linalg.norm(actual - expected) <= 1e-5 * numpy.linalg.norm(expected)


def assert_is(network):
    assert_close(predicted("m x.npy --raw"), network(torch.tensor(X)).detach())


def square(activation, bias=True):
    layers = [nn.Linear(6, 6), activation(), nn.Linear(6, 6, bias), activation(), nn.Linear(6, 3)]
    return nn.Sequential(*layers).eval()


def session(path):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_pytorch_and_onnxruntime_run_our_model(name):
    mlp(f"train x.npy --labels y.npy --out m --hidden 6,6 --activation {name} --epochs 2")
    mlp("export m --out plain.safetensors")
    for path in ["m", "plain.safetensors"]:
        network = square(ACTIVATIONS[name])
        network.load_state_dict(load_file(path))
        assert_is(network)
    mlp("export m --out m.onnx")
    for rows in [1, 40]:
        (outputs,) = session("m.onnx").run(None, {"input": X[:rows]})
        assert_close(outputs, predicted("m x.npy --raw")[:rows])


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("exporter", ["state dict", "dynamo", "script", "script, opset 13, 3-D"])
def test_we_run_pytorchs_model(name, exporter):
    network = square(ACTIVATIONS[name], bias=False)
    if exporter == "state dict":
        save_file(network.state_dict(), "net.safetensors")
        mlp(f"import net.safetensors --out m --activation {name}")
    else:
        # With a third axis, the exporter writes MatMul and Add in place of Gemm.
        example, opset = (
            (torch.zeros(2, 5, 6), 13) if "3-D" in exporter else (torch.zeros(2, 6), None)
        )
        dynamo = exporter == "dynamo"
        torch.onnx.export(network, (example,), "net.onnx", dynamo=dynamo, opset_version=opset)
        mlp("import net.onnx --out m")
    assert_is(network)


@pytest.mark.parametrize("dynamo", [True, False])
def test_flatten_dropout_a_sirens_frequency_and_external_data(dynamo):
    layers = [
        nn.Flatten(),
        nn.Linear(6, 300),
        Sine(3.0),
        nn.Dropout(),
        nn.Linear(300, 3),
        nn.Sigmoid(),
    ]
    network = nn.Sequential(*layers).eval()
    dynamic = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {}
    torch.onnx.export(network, (torch.zeros(2, 2, 3),), "net.onnx", dynamo=dynamo, **dynamic)
    mlp("import net.onnx --out m")
    assert_is(network)
    if dynamo:
        os.remove("net.onnx.data")
        assert "net.onnx.data" in mlp("import net.onnx --out m", 1)


@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_with_square_weights_either_way(transposed):
    weights, make = X[:6], onnx.helper
    node = make.make_node("Gemm", ["x", "w", "b"], ["y"], transB=transposed, alpha=0.5, beta=2.0)
    ends = [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 6]) for name in "xy"]
    constants = [
        make.make_tensor("w", 1, [6, 6], weights.ravel()),
        make.make_tensor("b", 1, [6], X[7]),
    ]
    onnx.save(
        make.make_model(make.make_graph([node], "g", ends[:1], ends[1:], constants)), "g.onnx"
    )
    mlp("import g.onnx --out m")
    expected = 0.5 * X @ (weights.T if transposed else weights) + 2 * X[7]
    assert_close(predicted("m x.npy --raw"), expected)


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
def test_half_precision_with_any_names(kind):
    layers = OrderedDict(fc2=nn.Linear(6, 6), act=nn.Tanh(), fc10=nn.Linear(6, 6))
    network = nn.Sequential(layers).to(kind)
    save_file(network.state_dict(), "net.safetensors")
    mlp("import net.safetensors --out m --activation tanh")
    assert_is(network.float())


class Residual(nn.Linear):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize(
    ("module", "named"),
    [
        (nn.ELU(), "Elu"),
        (nn.LeakyReLU(0.2), "LeakyRelu"),
        (nn.GELU("tanh"), "Gelu"),
        (nn.LayerNorm(6), "LayerNormalization"),
        (nn.Softmax(1), "Softmax"),
        (Residual(6, 6), "Add"),
    ],
)
def test_what_an_mlp_cannot_hold_is_refused_by_name(module, named):
    network = nn.Sequential(nn.Linear(6, 6), module, nn.Linear(6, 2)).eval()
    torch.onnx.export(network, (torch.zeros(2, 6),), "net.onnx", dynamo=False, opset_version=20)
    assert named in mlp("import net.onnx --out m", 1)


def test_the_frequency_encoding_goes_into_onnx():
    mlp("train x.npy --labels y.npy --out m --hidden 16 --frequencies 10 --epochs 2")
    mlp("export m --out m.onnx")
    assert_close(session("m.onnx").run(None, {"input": X})[0], predicted("m x.npy --raw"))


@pytest.mark.parametrize(
    "flags",
    [
        "--target pet",
        "--target tame --loss binary-cross-entropy",
        "--target weight,output",
        "--target stamp",
        "--target share --loss binary-cross-entropy",
    ],
)
def test_onnxruntime_gives_our_answers_from_raw_columns(flags):
    table = pandas.DataFrame(
        {
            "weight": (X[:, 0] * 9 + 30).round(2),
            "output": X[:, 1].round(3),
            "stamp": (X[:, 2].astype(float) * 50).round() + 1.7e9,
            "age": numpy.where(X[:, 3] > 1, numpy.nan, X[:, 3].round(1)),
            "share": X[:, 4].clip(0, 1).round(2),
            "coat": ["rot", "weiß", "", "tabby"] * 10,
            "pet": ["cat", "dog", "eel", "cat", "dog"] * 8,
            "tame": numpy.where(X[:, 0] > 0, "yes", "no"),
        }
    )
    table.to_csv("train.csv", index=False)
    table.loc[0, "coat"], table.loc[1, "stamp"], table.loc[2, "age"] = "new", numpy.nan, 1e6
    table.to_csv("new.csv", index=False)
    mlp(f"train train.csv --out m {flags}")
    mlp("export m --out m.onnx")

    runtime = session("m.onnx")
    kinds = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "object"}
    feed = {it.name: table[[it.name]].to_numpy(kinds[it.type]) for it in runtime.get_inputs()}
    prediction, *rest = runtime.run(None, feed)
    assert_close(rest[-1], predicted("m new.csv --raw"))
    if json.loads(mlp("inspect m --json"))["classes"]:
        ours = predicted("m new.csv --probabilities")
        assert list(prediction) == list(ours.pop("prediction"))
        assert_close(rest[0], ours)
    else:
        assert_close(prediction, predicted("m new.csv"))


def test_a_squeezed_output_imports():
    class Squeezed(nn.Sequential):
        def forward(self, x):
            return super().forward(x).squeeze(-1)

    network = Squeezed(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 1)).eval()
    for dynamo in [False, True]:
        torch.onnx.export(network, (torch.zeros(2, 6),), "net.onnx", dynamo=dynamo)
        mlp("import net.onnx --out m")
        expected = network(torch.tensor(X)).detach().numpy()
        assert_close(predicted("m x.npy"), expected[:, None])


def test_a_final_softmax_makes_a_model_of_classes():
    network = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 3), nn.Softmax(1)).eval()
    torch.onnx.export(network, (torch.zeros(2, 6),), "net.onnx", dynamo=False)
    mlp("import net.onnx --out m")
    expected = network(torch.tensor(X)).detach().numpy()
    assert_close(predicted("m x.npy --probabilities").drop(columns="prediction"), expected)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("labels", [["no", "yes"], ["cat", "dog", "eel"], [3, 5, 8], None])
def test_scikit_learns_mlps_import(labels, zipmap):
    if labels:
        fitted = MLPClassifier((7,), random_state=0).fit(X, numpy.resize(labels, 40))
    else:
        fitted = MLPRegressor(hidden_layer_sizes=(7, 4), random_state=0).fit(X, X[:, 0])
    exported = to_onnx(fitted, X[:1], options={"zipmap": zipmap} if labels else None)
    onnx.save(exported, "net.onnx")
    mlp("import net.onnx --out m")
    if not labels:
        assert_close(predicted("m x.npy"), fitted.predict(X)[:, None])
        return
    ours = predicted("m x.npy --probabilities")
    assert list(ours.pop("prediction")) == list(fitted.predict(X))
    assert_close(ours, fitted.predict_proba(X))


def test_onnx_keeps_the_codes_for_missing_values():
    sizes, colors = X[:, 0].round(2), ["red", "blue", "unknown", "red"] * 10
    table = pandas.DataFrame({"size": numpy.where(sizes > 0.5, -999, sizes), "color": colors})
    table.assign(y=X[:, 1]).to_csv("train.csv", index=False)
    table.loc[0, "color"] = "Red"
    table.to_csv("new.csv", index=False)
    mlp("train train.csv --target y --gaps=-999,unknown --out m")
    mlp("export m --out m.onnx")
    feed = {"size": table[["size"]].to_numpy("float32"), "color": table[["color"]].to_numpy(object)}
    assert_close(session("m.onnx").run(None, feed)[0], predicted("m new.csv"))


def test_scaled_arrays_save_weights_that_take_raw_values():
    numpy.save("x.npy", 1000 * X + 50)
    numpy.save("y.npy", 3e5 + 1e4 * X[:, 0])
    mlp("train x.npy --labels y.npy --hidden 8 --out m")
    network = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 1))
    network.load_state_dict(load_file("m"))
    assert_close(predicted("m x.npy"), network(torch.tensor(1000 * X + 50)).detach().numpy())


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "brotli", "lz4"])
def test_parquet_from_pandas_gives_the_model_of_the_same_csv(compression):
    table = pandas.DataFrame(
        {
            "key": numpy.arange(40) + 2**60,
            "size": numpy.where(X[:, 0] > 1, numpy.nan, X[:, 0].astype(float).round(2)),
            "rooms": pandas.array([1, 2, None, 4] * 10, "Int16"),
            "town": pandas.Categorical(["Ash", "Birch", None, "Cedar", "Ash"] * 8),
            "owner": ["self", "bank"] * 20,
            "new": X[:, 1] > 0,
            "sold": pandas.date_range("2024-01-01", periods=40, freq="173h", tz="Asia/Tokyo"),
            "price": X[:, 2].astype(float).round(3),
        },
        index=numpy.arange(40) * 7 % 41,
    )
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet", compression=compression)
    sheets = set()
    for source in ["t.csv", "t.parquet"]:
        mlp(f"train {source} --target price --drop key --hidden 8 --out m")
        sheets |= {mlp(f"predict m {new} --keep key,town") for new in ["t.csv", "t.parquet"]}
    assert len(sheets) == 1
    assert str(2**60 + 39) in sheets.pop()


def grid_features(grid, table, points):
    """Müller et al.'s encoding, as docs/formats.md defines it."""
    low, high, finest = (
        torch.tensor([axis[key] for axis in grid["axes"]], dtype=torch.float64)
        for key in ("low", "high", "finest")
    )
    unit, most = ((points - low) / (high - low)).clamp(0, 1), 2 ** grid["log2_entries"]
    primes, features, start = [1, 2654435761, 805459861, 3674653429], [], 0
    for level in range(grid["levels"]):
        shrink = (grid["coarsest"] / finest.max()) ** (1 - level / (grid["levels"] - 1))
        cells = (finest * shrink).round().clamp(min=1)
        near = torch.minimum((unit * cells).floor(), cells - 1)
        fraction, size, total = unit * cells - near, int((cells + 1).prod()), 0
        for sides in itertools.product((0, 1), repeat=len(cells)):
            corner, index = (near + torch.tensor(sides)).long(), 0
            for axis in reversed(range(len(cells))):
                if size > most:
                    index = index ^ (corner[:, axis] * primes[axis] % most)
                else:
                    index = index * int(cells[axis] + 1) + corner[:, axis]
            weight = torch.where(torch.tensor(sides) == 1, fraction, 1 - fraction).prod(1)
            total = total + weight[:, None] * table[start + index]
        features.append(total)
        start += min(size, most)
    assert start == len(table)
    return torch.cat(features, 1)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4])
@pytest.mark.parametrize("loss", ["mse", "relative-l2"])
def test_a_grids_answers_and_steps_are_pytorchs(dimensions, loss):
    targets = numpy.sin(X[:, :2])
    numpy.save("y.npy", targets)
    train = f"train x.npy --labels y.npy --device reference --batch 40 --loss {loss}"
    grid = f"--grid {dimensions} --grid-levels 3 --grid-coarsest 2 --grid-finest 90"
    mlp(f"{train} {grid} --grid-log2-entries 6 --hidden 9 --optimizer adam --lr 0.02 --out a")
    mlp(f"{train} --from a --optimizer sgd --lr 0.01 --steps 1 --out b")

    before, after = load_file("a"), load_file("b")
    tensors = {name: tensor.double().requires_grad_() for name, tensor in before.items()}
    inputs, grid = torch.tensor(X).double(), json.loads(mlp("inspect a --json"))["grid"]
    features = grid_features(grid, tensors["lookup.weight"], inputs[:, :dimensions])
    hidden = torch.cat([features, inputs[:, dimensions:]], 1) @ tensors["0.weight"].T
    outputs = (hidden + tensors["0.bias"]).relu() @ tensors["2.weight"].T + tensors["2.bias"]
    ours = pandas.read_csv(io.StringIO(mlp("predict a x.npy --raw"))).to_numpy()
    numpy.testing.assert_allclose(ours, outputs.detach(), atol=1e-4)

    divisor = outputs.detach() ** 2 + 0.01 if loss == "relative-l2" else 1
    ((outputs - torch.tensor(targets)) ** 2 / divisor).mean().backward()
    for name, tensor in tensors.items():
        error = (before[name] - after[name]).double() / 0.01 - tensor.grad
        assert error.norm() <= 1e-3 * tensor.grad.norm() + 1e-5 * tensor.norm(), name


@pytest.mark.parametrize("target", ["price", "dear"])
def test_an_ensemble_with_embeddings_and_dates_gives_the_same_answers_in_onnx(target):
    random = numpy.random.default_rng(0)
    table = pandas.DataFrame(
        {
            "size": random.lognormal(size=900).round(3),
            "lift": random.integers(0, 2, 900),
            "street": [f"street {it}" for it in random.integers(0, 60, 900)],
            "sold": pandas.Timestamp("2022-03-01")
            + pandas.to_timedelta(random.integers(0, 20000, 900), "h"),
        }
    )
    price = table["size"] + table["street"].str.len() + numpy.sin(table["sold"].dt.month)
    table[target] = price if target == "price" else numpy.where(price > 10, "yes", "no")
    for start, column in enumerate(["size", "street", "sold"]):
        table.loc[start::37, column] = None
    table.to_csv("t.csv", index=False)
    mlp(f"train t.csv --target {target} --epochs 10 --out m")
    mlp("export m --out m.onnx")
    assert json.loads(mlp("inspect m --json"))["members"] == 5

    table.loc[5, "street"], table.loc[6, "size"] = "a new street", 1e4
    table.to_csv("new.csv", index=False)
    feed = {
        "size": table["size"].to_numpy("float32"),
        "lift": table["lift"].to_numpy("float32"),
        "street": table["street"].fillna("").to_numpy(object),
        "sold": ((table["sold"] - pandas.Timestamp(0)) / pandas.Timedelta(days=1)).to_numpy(),
    }
    feed = {name: values.reshape(-1, 1) for name, values in feed.items()}
    found = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    raw = pandas.read_csv(io.StringIO(mlp("predict m new.csv --raw"))).to_numpy()
    assert numpy.linalg.norm(found[-1] - raw) <= 1e-5 * numpy.linalg.norm(raw)
